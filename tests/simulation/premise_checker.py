"""Promise 2: no run goes on with a premise that is old, or known to have changed."""

from tests.simulation import scenario as s
from tests.simulation.promises import require


class PremiseChecker:
    def __init__(self, scenario, effects, tally):
        self.scenario, self.effects, self.tally = scenario, effects, tally
        self.answered = set()

    def judge_claim(self, story, x):
        for premise in x.reply["premises"]:
            story.allowed_total = max(story.allowed_total, premise["value"]["total"])
            story.statuses.add(premise["value"].get("status"))
        self.require_sound(story, x)
        if not x.reply["resends"]:
            self.require_status_accounted_for(story, x)

    def require_sound(self, story, x):
        pass_at, story.pass_at = story.pass_at, None
        if story.allowed_total is None:
            return
        known = max((total for _, total in story.totals), default=0)
        require(known <= story.allowed_total, 2, f"run {x.run} went on with a total known to have changed")
        # A look that was called for counts however long it took, for one claim or send.
        called_for = pass_at is not None and story.looked_at >= pass_at
        age = x.at - max(story.looked_at, story.answered_at if called_for else 0)
        # The clock is a sum of floats, which can make an age of exactly the limit a little more.
        fresh = round(age, 6) <= s.FRESH_SECONDS
        require(fresh or story.excused, 2, f"run {x.run} went on with no fresh look at its order")
        replanned_at = story.looked_at if self.scenario.on_change == "replan" else 0
        unseen = self.scenario.names_resource and story.changed_at > max(story.accepted_at, replanned_at)
        require(not unseen, 2, f"run {x.run} went on after somebody else changed its resource")

    def require_status_accounted_for(self, story, x):
        how = f"run {x.run} took somebody else's edit for its own effect's"
        require(story.late_status is None or story.late_status in story.statuses, 2, how)

    def read(self, story, x):
        if story.allowed_total is None:
            story.allowed_total, story.accepted_at = x.body["value"]["total"], x.looked_at
        story.statuses.add(x.body["value"].get("status"))
        story.looked_at = max(story.looked_at, x.looked_at)

    def looked(self, story, x):
        counted = x.subject not in self.answered and x.reply["outcome"] in ("changed", "unchanged")
        self.answered.add(x.subject)
        if counted:
            story.totals.append((x.at, x.body["value"]["total"]))
            story.looked_at, story.excused = max(story.looked_at, x.looked_at), False
            story.answered_at = x.at
            status = x.body["value"].get("status", "")
            story.late_status = status if status.startswith("edited") else None
            # A baseline that is read at once is adopted, whoever has edited it.
            if story.live:
                story.statuses.add(status)
            elif story.late_status and story.replay.sent.keys() & self.effects.happened():
                self.tally["premise: another's edit in a late baseline"] += 1

    def approved(self, story, x):
        codes = {finding["code"] for finding in x.findings}
        if "premise_changed" in codes:
            story.statuses.add(story.late_status)
        story.excused |= "premise_unchecked" in codes
        if "premise_changed" in codes or (story.excused and self.scenario.on_change == "replan"):
            shown = [total for at, total in story.totals if at <= x.looked_at]
            story.allowed_total, story.accepted_at = max([story.allowed_total, *shown]), x.looked_at
