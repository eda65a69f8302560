"""Promise 3: what was stored comes back, and each claim shuts out the one before it."""

from tests.simulation.promises import require


class RecordChecker:
    def __init__(self):
        # The highest epoch of each run id, which no restore may forget.
        self.restores, self.epochs = 0, {}

    def restored(self, lost):
        self.restores, self.epochs = lost.restores + 1, lost.epochs

    def judge_claim(self, story, x):
        run_id, epoch = x.reply["run"]["id"], x.reply["epoch"]
        require(epoch == story.epoch + 1 or self.restores, 3, "a claim did not raise the epoch by one")
        require(epoch > self.epochs.get(run_id, 0), 3, "a claim was given an epoch from before a restore")
        story.epoch, story.live, self.epochs[run_id] = epoch, True, epoch
        require(x.reply["premises"] or story.allowed_total is None, 3, f"run {x.run} lost its premise")

    def judge_given(self, story, x):
        state, steps = x.reply["state"], x.reply["steps"]
        given = {("checkpoints", None): state} | {("steps", step["key"]): step["result"] for step in steps}
        for record, (seq, value) in list(story.stored.items()):
            if given.get(record) != value:
                story.missing.append(seq)
                del story.stored[record]
        records = {("steps", step["key"]): step["seq"] for step in steps}
        if state:
            records["checkpoints", state["written_at"]] = story.checkpoint_seqs[state["written_at"]]
        aside = any(_is_aside(seq, story.replans) for seq in records.values())
        require(not aside, 2, f"run {x.run} was given what a replan or a rewind had set aside")
        story.replay.claimed(records)

    def step(self, story, x):
        record = "steps", x.body["key"]
        if record not in story.stored:
            story.stored[record] = x.reply["seq"], x.body["result"]
            story.replay.stored(*record)
        require(x.reply["result"] == story.stored[record][1], 3, "a step's result was replaced")
        story.progress(x.at)

    def checkpoint(self, story, x):
        state = x.body["state"]
        story.stored["checkpoints", None] = x.reply["seq"], state
        # After a lost reply it is stored twice, and a rewind may keep only the first.
        story.checkpoint_seqs.setdefault(state["written_at"], x.reply["seq"])
        story.replay.stored("checkpoints", state["written_at"])
        story.progress(x.at)

    def audit(self, run, story, events):
        replans = [event for event in events if event["kind"] in ("replanned", "rewound")]
        lost = [seq for seq in story.missing if not _is_aside(seq, replans)]
        require(not lost, 3, f"run {run} lost a record")


def _is_aside(seq, replans):
    return any(event["details"]["after_seq"] < seq < event["seq"] for event in replans)
