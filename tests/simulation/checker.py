"""Judges the five promises from what crossed the wire and what the provider did. It knows no product code."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.simulation import scenario as s

_LEASED = ("heartbeat", "steps", "checkpoints", "premises", "effects", "waits", "complete", "release")
_DECISIONS = {
    "resolve": "resolved",
    "approve": "approved",
    "refuse": "refused",
    "resume": "resumed",
    "hold": "hold_placed",
    "extend": "extended",
    "abandon": "abandoned",
}


class Broken(AssertionError):
    """A promise does not hold."""

    def __init__(self, promise, how):
        super().__init__(f"Promise {promise}: {how}.")
        self.promise = promise


def require(holds, promise, how):
    if not holds:
        raise Broken(promise, how)


@dataclass(kw_only=True)
class Exchange:
    run: str | None
    route: str
    body: dict
    reply: dict
    at: float
    subject: str | None = None
    actor: str = ""
    # When the sender saw what it speaks of and, for a person, the findings that they were shown.
    looked_at: float | None = None
    findings: list = ()


@dataclass
class Attempt:
    granted_at: float
    resend: bool
    report: dict | None = None


@dataclass
class Story:
    """What is known of one run."""

    began_at: float | None = None
    epoch: int = 0
    # No earlier than the moment at which the run goes stale.
    limit_at: float = 0
    may_be_abandoned: bool = False
    asked: set = field(default_factory=set)
    approved: set = field(default_factory=set)
    # The order's total only rises. These are the one that the run may act on, and the (time, total) reported.
    allowed_total: int | None = None
    totals: list = field(default_factory=list)
    looked_at: float = 0
    excused: bool = False
    changed_at: float = 0
    accepted_at: float = 0
    # "steps" or "checkpoints" -> (event number, value), and the numbers of those that a claim lacked.
    stored: dict = field(default_factory=dict)
    missing: list = field(default_factory=list)


class Checker:
    def __init__(self, scenario, provider):
        self.scenario, self.provider = scenario, provider
        self.stories = {run: Story() for run in s.RUNS}
        self.attempts = defaultdict(dict)
        self.identities = {}
        self.contradicted, self.refused, self.answered, self.spent_evidence = set(), set(), set(), set()
        self.decisions, self.grants = Counter(), Counter()

    def see(self, x):
        """Take a request that the server has handled. The replay of a kept reply is not one."""
        story = self.stories.get(x.run)
        if x.route == "effects" and x.reply.get("code") != "lease_lost":
            story.asked.add(s.identity(x.run, x.body["name"]))
        if x.reply.get("code") == "run_suspended" and x.route == "waits":
            self._progress(story, x.at + s.SLEEP_SECONDS)
        if x.reply.code:
            return
        if x.route in _LEASED:
            require(x.body["epoch"] == story.epoch, 3, f"a replaced worker's {x.route} was accepted")
            require(x.at <= story.limit_at, 2, f"run {x.run} went on past its staleness limit")
        if x.route in _DECISIONS:
            self._decided(story, x)
        getattr(self, f"_{x.route}", lambda *_: None)(story, x)

    def count(self):
        """Only a worker that froze between its last look at the clock and its call may repeat an effect."""
        for identity in self.attempts:
            prompt = [call.attempt for call in self.provider.carried_out(identity) if not self._thawed(call)]
            require(len(prompt) <= 1, 1, f"{identity} was carried out by each of the attempts {prompt}")

    def audit_effects(self, effects, escalations):
        """At the end, when no call is on its way."""
        self._note_contradictions(escalations)
        queued = {finding["effect_id"] for finding in escalations if finding["code"] == "effect_unknown"}
        for effect in effects:
            identity, state = self.identities.get(effect["id"]), effect["state"]
            done = self.provider.carried_out(identity)
            require(state != "started", 4, f"{identity} is in flight for ever")
            require(state != "unknown" or effect["id"] in queued, 4, f"nobody is told to settle {identity}")
            require(state != "applied" or done, 1, f"{identity} is recorded as applied, and never happened")
            if identity not in self.contradicted:
                knowable = [call for call in done if self._knowable(call)]
                require(len(knowable) <= 1, 1, f"{identity} was repeated, and nobody was told")
                require(state != "not_applied" or not knowable, 1, f"{identity} happened, and is written off")

    def audit_histories(self, histories):
        decisions, grants = Counter(), Counter()
        for run, events in histories.items():
            require([e["seq"] for e in events] == list(range(1, len(events) + 1)), 5, "the history has a gap")
            set_aside = max((e["seq"] for e in events if e["kind"] == "replanned"), default=0)
            require(all(seq < set_aside for seq in self.stories[run].missing), 3, f"run {run} lost a record")
            for event in events:
                kind, details = event["kind"], event["details"]
                if event["actor"] and kind in _DECISIONS.values():
                    decisions[kind, event["actor"], details["evidence"]] += 1
                elif kind == "claimed":
                    grants[run, kind, event["epoch"]] += 1
                elif kind == "effect_started":
                    grants[run, details["effect"], details["attempt"]] += 1
        require(decisions == self.decisions, 5, "the history's decisions are not those that people made")
        require(grants == self.grants, 5, "the history's claims and sends are not those that were granted")

    def audit_end(self, run, status, now):
        story = self.stories[run]
        stale = now - story.began_at >= self.scenario.idle_seconds
        ended = status == "completed" or (status == "abandoned" and (stale or story.may_be_abandoned))
        require(ended, 4, f"run {run} is {status}, though nothing fails any more and people help")

    def _thawed(self, call):
        attempt = self.attempts[call.identity][call.attempt]
        # A first send has its whole lease. A resend must also beat the key's expiry.
        allowed = s.SEND_WINDOW_SECONDS if attempt.resend else s.LEASE_SECONDS
        decided_in_time = call.decided_at - attempt.granted_at < s.SEND_WINDOW_SECONDS
        return decided_in_time and call.made_at - attempt.granted_at > allowed

    def _knowable(self, call):
        """The stated exception to promise 1 is a thawed worker that dies before it reports."""
        return not self._thawed(call) or self.attempts[call.identity][call.attempt].report is not None

    def _progress(self, story, at):
        story.limit_at = max(story.limit_at, at + self.scenario.idle_seconds)

    def _require_sound_premise(self, story, x):
        if story.allowed_total is None:
            return
        known = max((total for _, total in story.totals), default=0)
        require(known <= story.allowed_total, 2, f"run {x.run} went on with a total known to have changed")
        fresh = x.at - story.looked_at <= s.FRESH_SECONDS
        require(fresh or story.excused, 2, f"run {x.run} went on with no fresh look at its order")
        replanned_at = story.looked_at if self.scenario.on_change == "replan" else 0
        unseen = self.scenario.names_resource and story.changed_at > max(story.accepted_at, replanned_at)
        require(not unseen, 2, f"run {x.run} went on after somebody else changed its resource")

    def _claim(self, story, x):
        if story.began_at is None:
            story.began_at = x.at
            self._progress(story, x.at)
        require(x.at <= story.limit_at, 2, f"run {x.run} was resumed past its staleness limit")
        require(x.reply["epoch"] == story.epoch + 1, 3, "a claim did not raise the epoch by one")
        story.epoch += 1
        self.grants[x.run, "claimed", story.epoch] += 1
        require(x.reply["premises"] or story.allowed_total is None, 3, f"run {x.run} lost its premise")
        for premise in x.reply["premises"]:
            story.allowed_total = max(story.allowed_total, premise["value"]["total"])
        self._require_sound_premise(story, x)
        given = {
            "checkpoints": x.reply["state"],
            "steps": next((r["result"] for r in x.reply["steps"]), None),
        }
        for kind, (seq, value) in list(story.stored.items()):
            if given[kind] != value:
                story.missing.append(seq)
                del story.stored[kind]

    def _steps(self, story, x):
        first = story.stored.setdefault("steps", (x.reply["seq"], x.body["result"]))
        require(x.reply["result"] == first[1], 3, "a step's result was replaced")
        self._progress(story, x.at)

    def _checkpoints(self, story, x):
        story.stored["checkpoints"] = x.reply["seq"], x.body["state"]
        self._progress(story, x.at)

    def _premises(self, story, x):
        if story.allowed_total is None:
            story.allowed_total, story.accepted_at = x.body["value"]["total"], x.looked_at
        story.looked_at = max(story.looked_at, x.looked_at)

    def _answer(self, story, x):
        counted = x.subject not in self.answered and x.reply["outcome"] in ("changed", "unchanged")
        self.answered.add(x.subject)
        if counted:
            story.totals.append((x.at, x.body["value"]["total"]))
            story.looked_at, story.excused = max(story.looked_at, x.looked_at), False

    def _changes(self, _, x):
        for story in self.stories.values():
            story.changed_at = x.at

    def _effects(self, story, x):
        identity, order = s.identity(x.run, x.body["name"]), x.reply
        self.identities[order["id"]] = identity
        if order["action"] == "send":
            self._require_sound_premise(story, x)
            allowed = order["resend"] or ("approval_needed", order["id"]) in story.approved
            require(allowed or not self.scenario.needs_approval, 5, f"{identity} was sent with no approval")
            require(order["attempt"] not in self.attempts[identity], 1, "an attempt was granted twice")
            self.attempts[identity][order["attempt"]] = Attempt(x.at, order["resend"])
            self.grants[x.run, order["id"], order["attempt"]] += 1
        elif order["action"] == "skip":
            done = self.provider.carried_out(identity)
            require(done, 1, f"{identity} was skipped, and never happened")
            alike = any(call.cents == x.body["request"]["cents"] or self._thawed(call) for call in done)
            excused = x.body["resend"] or ("effect_mismatch", order["id"]) in story.approved
            require(alike or excused, 1, f"{identity} was skipped, though it happened with another amount")

    def _outcome(self, story, x):
        identity = self.identities[x.subject]
        attempts = self.attempts[identity]
        attempts[x.body["attempt"]].report = x.body
        if x.body["outcome"] == "applied":
            self._progress(story, x.at)
            for other in self.stories.values():
                if identity not in other.asked:
                    other.changed_at = max(other.changed_at, attempts[1].granted_at)

    def _complete(self, story, x):
        dropped = {self.identities.get(effect) for code, effect in story.approved if code == "effect_dropped"}
        for identity in story.asked - dropped - self.refused:
            if attempts := self.attempts[identity]:
                last = attempts[max(attempts)].report or {}
                refused = last.get("outcome") == "not_applied" and last.get("sent", True)
                done = self.provider.carried_out(identity)
                require(done or refused, 1, f"run {x.run} completed without {identity}, and nobody was told")

    def _decided(self, story, x):
        evidence = x.body["evidence"]
        require((x.run, evidence) not in self.spent_evidence, 5, "two decisions won on one piece of evidence")
        self.spent_evidence.add((x.run, evidence))
        self.decisions[_DECISIONS[x.route], x.actor, evidence] += 1
        self._note_contradictions(x.findings)

    def _note_contradictions(self, findings):
        effects = [finding["effect_id"] for finding in findings if finding["code"] == "effect_contradicted"]
        self.contradicted.update(self.identities[effect] for effect in effects)

    def _approve(self, story, x):
        codes = {finding["code"] for finding in x.findings}
        story.approved.update((finding["code"], finding["effect_id"]) for finding in x.findings)
        story.excused |= "premise_unchecked" in codes
        if "premise_changed" in codes or (story.excused and self.scenario.on_change == "replan"):
            shown = [total for at, total in story.totals if at <= x.looked_at]
            story.allowed_total, story.accepted_at = max([story.allowed_total, *shown]), x.looked_at

    def _refuse(self, story, x):
        self.refused.update(self.identities.get(finding["effect_id"]) for finding in x.findings)

    def _extend(self, story, x):
        story.limit_at += x.body["seconds"]

    def _abandon(self, story, x):
        story.may_be_abandoned = True
