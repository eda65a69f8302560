"""Promise 1: an effect is not repeated, lost or skipped without a person being told."""

from collections import Counter, defaultdict

from tests.simulation import scenario as s
from tests.simulation.promises import require


class EffectChecker:
    def __init__(self, provider, tally):
        self.provider, self.tally = provider, tally
        self.attempts = defaultdict(dict)
        self.identities = {}
        self.contradicted, self.refused = set(), set()
        # The effects that were allowed to repeat an action under another key.
        self.second_keys = set()
        # The actions whose sends a restore forgot.
        self.forgotten = set()
        # The runs whose hold a person has lifted since the last restore. None stands for any new run.
        self.vouched, self.held_runs = set(), set()

    def restored(self, lost, held_runs):
        self.forgotten, self.vouched, self.held_runs = lost.forgotten, set(), held_runs
        for identity, attempts in lost.attempts.items():
            if attempts.keys() - self.attempts[identity].keys():
                self.forgotten.add(s.action_of(identity))
                self.tally["restore: a send forgotten"] += 1

    def lifted(self, *, keep_held):
        self.vouched |= {None} if keep_held else {None, *self.held_runs}

    def count(self):
        """Only a worker that froze between its last look at the clock and its call may repeat an effect."""
        for identity in self.attempts:
            prompt = [call.attempt for call in self._prompt(identity)]
            require(len(prompt) <= 1, 1, f"{identity} was carried out by each of the attempts {prompt}")
        for action, keys in Counter(map(s.action_of, self.happened() - self.second_keys)).items():
            require(
                keys <= 1, 1, f"{action} was carried out under two keys, and nobody said that they differ"
            )

    def audit(self, effects, escalations):
        """At the end, when no call is on its way."""
        self.note_contradictions(escalations)
        queued = {finding["effect_id"] for finding in escalations if finding["code"] == "effect_unknown"}
        for effect in effects:
            identity, state = self.identities.get(effect["id"]), effect["state"]
            done = self.provider.carried_out(identity)
            require(state != "started", 4, f"{identity} is in flight for ever")
            require(state != "unknown" or effect["id"] in queued, 4, f"nobody is told to settle {identity}")
            require(state != "applied" or done, 1, f"{identity} is recorded as applied, and never happened")
            undone = self.provider.carried_out(s.undo_of(identity))
            require(undone or not effect["undone_at"], 1, f"{identity} is recorded as undone, and never was")
            if identity not in self.contradicted:
                knowable = [call for call in self._remembered(identity) if self._knowable(call)]
                require(len(knowable) <= 1, 1, f"{identity} was repeated, and nobody was told")
                require(state != "not_applied" or not knowable, 1, f"{identity} happened, and is written off")

    def require_vouched(self, run, identity):
        if s.action_of(identity) in self.forgotten:
            lifted = run in self.vouched or (None in self.vouched and run not in self.held_runs)
            require(lifted, 1, f"{identity} was sent again after a restore, before a person lifted the hold")
            self.tally["restore: sent again once the hold was lifted"] += 1

    def note_second_key(self, replay, identity, request):
        earlier = [e for e in self.happened() - {identity} if s.action_of(e) == s.action_of(identity)]
        if earlier and all(replay.may_repeat(identity, request, each) for each in earlier):
            self.second_keys.add(identity)

    def granted(self, identity, number, attempt):
        require(number not in self.attempts[identity], 1, "an attempt was granted twice")
        self.attempts[identity][number] = attempt

    def judge_skip(self, story, x, identity):
        order, request = x.reply, x.body["request"]
        done, remembered = self.provider.carried_out(identity), self._remembered(identity)
        require(done, 1, f"{identity} was skipped, and never happened")
        if x.body["resend"]:
            return
        if order["key"] != [x.body["key"]]:
            require(identity in story.replay.same, 1, f"another call was taken for {identity} by a guess")
            self.tally["replay: the same call under another key"] += 1
        alike = any(call.cents == request["cents"] or self._thawed(call) for call in remembered)
        excused = ("effect_mismatch", order["id"]) in story.approved
        differs = not (alike or done != remembered or story.replay.same.get(identity))
        require(excused or not differs, 1, f"{identity} was skipped, though it happened with another amount")
        undos = self.attempts.get(s.undo_of(identity), {}).values()
        undone = any(attempt.report and attempt.report["outcome"] == "applied" for attempt in undos)
        require(excused or not undone, 1, f"{identity} was skipped, though it was undone")
        story.replay.judge_skip(identity, request)

    def judge_completion(self, story, x):
        story.replay.judge_completion(self.happened())
        dropped = {self.identities.get(effect) for code, effect in story.approved if code == "effect_dropped"}
        for identity in story.asked - dropped - self.refused:
            if attempts := self.attempts[identity]:
                last = attempts[max(attempts)].report or {}
                refused = last.get("outcome") == "not_applied" and last.get("sent", True)
                done = self.provider.carried_out(identity)
                require(done or refused, 1, f"run {x.run} completed without {identity}, and nobody was told")

    def judge_undo(self, x):
        identity = self.identities[x.subject]
        require(self.provider.carried_out(identity), 1, f"{identity} is to be undone, and never happened")

    def note_contradictions(self, findings):
        effects = [finding["effect_id"] for finding in findings if finding["code"] == "effect_contradicted"]
        self.contradicted.update(self.identities.get(effect) for effect in effects)

    def happened(self):
        return {identity for identity in self.attempts if self._prompt(identity)}

    def others(self, identity):
        return [other for other in self.attempts if other != identity and s.name_of(other) in s.EFFECTS]

    def carried_out_besides(self, identity):
        """The attempts of the other effects that the provider carried out."""
        calls = [call for other in self.others(identity) for call in self._prompt(other)]
        return [self.attempts[call.identity][call.attempt] for call in calls]

    def _remembered(self, identity):
        """The calls that were carried out, without those whose grant a restore has forgotten."""
        grants = {(attempt.effect_id, n) for n, attempt in self.attempts.get(identity, {}).items()}
        return [c for c in self.provider.carried_out(identity) if (c.effect_id, c.attempt) in grants]

    def _prompt(self, identity):
        return [call for call in self._remembered(identity) if not self._thawed(call)]

    def _thawed(self, call):
        attempt = self.attempts[call.identity][call.attempt]
        # A first send has its whole lease. A resend must also beat the key's expiry.
        allowed = s.SEND_WINDOW_SECONDS if attempt.resend else s.LEASE_SECONDS
        decided_in_time = call.decided_at - attempt.granted_at < s.SEND_WINDOW_SECONDS
        return decided_in_time and call.made_at - attempt.granted_at > allowed

    def _knowable(self, call):
        """The stated exception to promise 1 is a thawed worker that dies before it reports."""
        return not self._thawed(call) or self.attempts[call.identity][call.attempt].report is not None
