"""Judges the five promises from what crossed the wire and what the provider did. It knows no product code."""

from dataclasses import replace

from tests.simulation import scenario as s
from tests.simulation.decision_checker import DECISIONS, DecisionChecker
from tests.simulation.effect_checker import EffectChecker
from tests.simulation.limit_checker import LimitChecker
from tests.simulation.pause_checker import PauseChecker
from tests.simulation.premise_checker import PremiseChecker
from tests.simulation.promises import require
from tests.simulation.record_checker import RecordChecker
from tests.simulation.replay_checker import ReplayChecker
from tests.simulation.story import Attempt, Story

_LEASED = ("heartbeat", "steps", "checkpoints", "premises", "effects", "waits", "complete", "release")


class Checker:
    """Hands each exchange to the checkers that it concerns.

    A copy of it goes into each backup, so it remembers what the server ought to.
    """

    def __init__(self, scenario, provider, tally):
        self.scenario, self.provider, self.tally = scenario, provider, tally
        self.stories = {}
        self.effects, self.records = EffectChecker(provider, tally), RecordChecker()
        self.premises = PremiseChecker(scenario, self.effects, tally)
        self.decisions = DecisionChecker(scenario, tally)
        self.limits, self.pauses = LimitChecker(tally), PauseChecker(scenario, tally)

    def see(self, x):
        """Take a request that the server has handled. The replay of a kept reply is not one."""
        story = self._story(x.run)
        if x.route == "claim":
            self._claim_tried(story, x)
        if x.route == "effects" and x.reply.code not in ("lease_lost", "not_found"):
            story.asked.add(s.identity(x.run, x.body["name"], x.body["key"]))
        if x.reply.code == "run_suspended" and x.route == "waits":
            story.progress(x.at + s.SLEEP_SECONDS)
        if x.reply.code == "run_suspended" and "pause" in x.reply:
            self._paused(story, x)
        if x.reply.code == "run_held" and story.live and x.body.get("epoch") == story.epoch:
            self._held(story, x)
        if x.reply.code and x.route in ("claim", "effects"):
            story.pass_at = story.pass_at or x.at
        if x.reply.code:
            return
        if x.route in _LEASED:
            is_own = story.live and x.body["epoch"] == story.epoch
            require(is_own, 3, f"a replaced worker's {x.route} was accepted")
            require(x.at <= story.limit_at, 2, f"run {x.run} went on past its staleness limit")
        if x.route in DECISIONS:
            self.decisions.judge_decision(x)
            self.effects.note_contradictions(x.findings)
        getattr(self, f"_{x.route}", lambda *_: None)(story, x)

    def restored(self, lost):
        """This checker is the backup's, and `lost` is the one that saw what came after."""
        begun = {run for run, story in self.stories.items() if story.began_at is not None}
        self.records.restored(lost.records)
        self.effects.restored(lost.effects, begun)
        for story in self.stories.values():
            story.live = False

    def audit_histories(self, histories):
        for run, events in histories.items():
            self.decisions.require_no_gap(events)
            self.records.audit(run, self.stories[run], events)
        self.decisions.audit(histories)

    def audit_end(self, run, status, now):
        story = self._story(run)
        stale = now - (story.began_at or now) >= story.idle_seconds
        ended = status == "completed" or (status == "abandoned" and (stale or story.may_be_abandoned))
        require(ended, 4, f"run {run} is {status}, though nothing fails any more and people help")

    def _story(self, run):
        if run not in self.stories:
            # An undo does not share the limit that may have ended its run.
            idle_seconds = self.scenario.idle_seconds if run in s.RUNS else float("inf")
            self.stories[run] = Story(ReplayChecker(run, self.scenario, self.tally), idle_seconds)
        return self.stories[run]

    def _claim_tried(self, story, x):
        if story.began_at is None:
            story.began_at = x.at
            story.progress(x.at)
        story.live &= x.reply.code == "run_busy"

    def _claim(self, story, x):
        self.pauses.judge_claim(x)
        require(x.at <= story.limit_at, 2, f"run {x.run} was resumed past its staleness limit")
        self.records.judge_claim(story, x)
        self.decisions.grants[x.run, "claimed", story.epoch] += 1
        self.premises.judge_claim(story, x)
        for event in x.replans[len(story.replans) :]:
            story.replay.replanned()
            self.tally[f"claim after: {event['kind']}"] += 1
        story.replans = x.replans
        self.records.judge_given(story, x)

    def _held(self, story, x):
        codes = {finding["code"] for finding in x.reply["findings"]}
        story.live, story.held_at = False, x.body if x.route == "effects" else None
        if "limit_reached" in codes and story.held_at:
            others = self.effects.others(s.identity(x.run, x.body["name"], x.body["key"]))
            self.limits.judge_hold(x, [self.effects.attempts[other].values() for other in others])
        if codes & {"approval_needed", "limit_reached"} and story.held_at:
            story.replay.recorded.add(s.identity(x.run, x.body["name"], x.body["key"]))
        if "replay_diverged" in codes:
            done = {identity for identity in self.effects.attempts if self.provider.carried_out(identity)}
            story.replay.judge_hold(story.held_at, done)

    def _paused(self, story, x):
        self.pauses.judge_stop(x)
        if x.route in ("steps", "checkpoints"):
            require(x.stored_seq, 3, f"run {x.run} lost the work at which it was paused")
            kept = story.stored.get(("steps", x.body.get("key")), (None, x.body.get("result")))[1]
            getattr(self, f"_{x.route}")(story, replace(x, reply={"seq": x.stored_seq, "result": kept}))
        if x.route != "claim":
            story.live = False
            story.replay.told_apart |= story.replay.freed
        # Its idle time begins again when it wakes, which nobody is told of.
        story.limit_at = float("inf")

    def _pause(self, _, x):
        self.pauses.placed(x.reply)

    def _unpause(self, _, x):
        self.pauses.lifted(x.reply)

    def _steps(self, story, x):
        self.records.step(story, x)

    def _checkpoints(self, story, x):
        self.records.checkpoint(story, x)

    def _premises(self, story, x):
        self.premises.read(story, x)

    def _answer(self, story, x):
        self.premises.looked(story, x)

    def _changes(self, _, x):
        for story in self.stories.values():
            story.changed_at = x.at

    def _effects(self, story, x):
        order, request = x.reply, x.body["request"]
        identity = self.effects.identities[order["id"]] = s.identity(x.run, x.body["name"], *order["key"])
        if order["action"] == "send":
            self._sent(story, x, identity)
        elif order["action"] == "skip":
            self.effects.judge_skip(story, x, identity)
        elif order["already_applied"]:
            story.replay.judge_second_action(identity)
        if order["action"] in ("send", "skip") and not x.body["resend"]:
            story.replay.asked(identity, request, happened=order["action"] == "skip")

    def _sent(self, story, x, identity):
        order, request, replay = x.reply, x.body["request"], story.replay
        self.premises.require_sound(story, x)
        self.effects.require_vouched(x.run, identity)
        self.pauses.judge_send(x)
        if not order["resend"]:
            self.premises.require_status_accounted_for(story, x)
            self.decisions.require_approvals(story, x, identity)
            self.limits.judge_send(x, story.plan_began_at, self.effects.carried_out_besides(identity))
            self.effects.note_second_key(replay, identity, request)
        attempt = Attempt(order["id"], x.at, order["resend"], (x.run, story.epoch), request)
        self.effects.granted(identity, order["attempt"], attempt)
        self.decisions.grants[x.run, order["id"], order["attempt"]] += 1
        for other in self.stories.values():
            if other is not story:
                other.replay.taken_over(identity)
        replay.sent[identity] = order["request"] if order["resend"] else request
        replay.recorded.add(identity)

    def _outcome(self, story, x):
        identity = self.effects.identities.get(x.subject)
        attempts = self.effects.attempts.get(identity, {})
        # It has none if a restore forgot it.
        if not (attempt := attempts.get(x.body["attempt"])):
            return
        may_be_live = attempt.report is None and story.live and attempt.claim == (x.run, story.epoch)
        name = s.name_of(identity)
        if name not in s.EFFECTS:
            name = s.name_of(identity.removeprefix(s.undo_of(""))) + s.UNDO
        self.pauses.reported(name, x.body, may_be_live=may_be_live)
        attempt.report = x.body
        if x.body["outcome"] == "applied":
            story.progress(x.at)
            if attempt.claim == (x.run, story.epoch) and identity in story.replay.ground.asked:
                story.replay.met(identity, attempt.request)
            if s.name_of(identity) not in s.EFFECTS:
                self.tally["undo: carried out"] += 1
            for other in self.stories.values():
                if identity not in other.asked:
                    other.changed_at = max(other.changed_at, attempts[min(attempts)].granted_at)

    def _complete(self, story, x):
        self.effects.judge_completion(story, x)

    def _approve(self, story, x):
        story.approved.update((finding["code"], finding["effect_id"]) for finding in x.findings)
        for finding in x.findings:
            if finding["code"] == "approval_needed":
                story.approvals[finding["effect_id"]].append((x.at, x.actor, story.held_at["request"]))
            elif finding["code"] == "limit_reached":
                self.limits.approvals.append((x.at, x.run, finding["effect_id"], story.held_at["request"]))
            elif finding["code"] == "replay_diverged":
                request = story.held_at and story.held_at["request"]
                story.replay.approved(self.effects.identities.get(finding["effect_id"]), request)
            elif finding["code"] == "effect_dropped":
                story.replay.recorded.discard(self.effects.identities.get(finding["effect_id"]))
            elif finding["code"] == "unverified":
                self.effects.vouched.add(x.run)
        self.premises.approved(story, x)

    def _refuse(self, story, x):
        for finding in x.findings:
            identity = self.effects.identities.get(finding["effect_id"])
            self.effects.refused.add(identity)
            if finding["code"] == "replay_diverged":
                story.replay.refused(identity)

    def _undo(self, _, x):
        self.effects.judge_undo(x)

    def _lift(self, _, x):
        self.effects.lifted(keep_held=x.body["keep_held"])

    def _extend(self, story, x):
        story.limit_at += x.body["seconds"]

    def _abandon(self, story, x):
        story.may_be_abandoned = True
