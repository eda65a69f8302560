"""Promise 5: a send has its approvals, one decision wins, and the history has all that was decided."""

from collections import Counter

from tests.simulation.promises import require

DECISIONS = {
    "resolve": "resolved",
    "approve": "approved",
    "refuse": "refused",
    "resume": "resumed",
    "hold": "hold_placed",
    "extend": "extended",
    "abandon": "abandoned",
    "rewind": "rewound",
    "undo": "undo_ordered",
}


class DecisionChecker:
    def __init__(self, scenario, tally):
        self.scenario, self.tally = scenario, tally
        self.decisions, self.grants, self.spent_evidence = Counter(), Counter(), set()

    def judge_decision(self, x):
        evidence = x.body["evidence"]
        require((x.run, evidence) not in self.spent_evidence, 5, "two decisions won on one piece of evidence")
        self.spent_evidence.add((x.run, evidence))
        self.decisions[DECISIONS[x.route], x.actor, evidence] += 1

    def require_approvals(self, story, x, identity):
        name = x.body["name"]
        needed = 2 if name in self.scenario.two_people else int(bool(x.body.get("needs_approval")))
        since = story.plan_began_at
        given = [(at, by) for at, by, asked in story.approvals[x.reply["id"]] if asked == x.body["request"]]
        people = len({by for at, by in given if at > since})
        require(people >= needed, 5, f"{identity} was sent with {people} of {needed} approvals for this plan")
        if needed:
            again = " again, for a new plan" if any(at <= since for at, _ in given) else ""
            self.tally[f"approved by {needed}{again}"] += 1

    def require_no_gap(self, events):
        require([e["seq"] for e in events] == list(range(1, len(events) + 1)), 5, "the history has a gap")

    def audit(self, histories):
        decisions, grants = Counter(), Counter()
        for run, events in histories.items():
            # An approval that is the first of two, and also settles something else, is recorded twice.
            decided = set()
            for event in events:
                kind, details = event["kind"], event["details"]
                if event["actor"] and kind in DECISIONS.values() and "evidence" in details:
                    decided.add((kind, event["actor"], details["evidence"]))
                elif kind == "claimed":
                    grants[run, kind, event["epoch"]] += 1
                elif kind == "effect_started":
                    grants[run, details["effect"], details["attempt"]] += 1
            decisions.update(decided)
        require(decisions == self.decisions, 5, "the history's decisions are not those that people made")
        require(grants == self.grants, 5, "the history's claims and sends are not those that were granted")
