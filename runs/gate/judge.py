"""Puts the verdict together, and names the status that follows from it."""

from datetime import datetime

from core import sealed
from core.text import counted, printable, spoken
from effects.choices import CheckBy, CheckKind
from effects.rules import Move
from runs.choices import FINISHED, Status
from runs.finding_codes import FindingCode
from runs.gate.effects import judge_effect
from runs.gate.facts import Ask, FindingDraft, RunFacts, Verdict
from runs.gate.premises import judge_premises
from runs.sentences import Sentence, quote


def judge(run: RunFacts, now: datetime, ask: Ask = Ask.NOTHING) -> Verdict:
    verdict = Verdict(status=run.status)
    for effect in run.effects:
        judge_effect(effect, run, now, ask, verdict)
    if run.status not in FINISHED:
        # What the world does during a suspension matters only once the run wakes.
        if run.status != Status.SUSPENDED:
            judge_premises(run, now, ask, verdict)
        _judge_limits(run, now, verdict)
    verdict.findings = [
        *run.standing,
        *(draft for draft in verdict.findings if draft.identity not in run.approved),
    ]
    verdict.status = _status(run, ask, verdict)
    # What blocks nothing should not void a decision that is being made.
    verdict.evidence += [verdict.status, run.epoch, sorted(draft.identity for draft in _blocking(verdict))]
    if _is_dormant(run, verdict):
        verdict.is_dormant, verdict.expiring = True, False
    else:
        _judge_absence(run, now, verdict)
    verdict.turning_points = [moment for moment in verdict.turning_points if moment > now]
    return verdict


def _blocking(verdict: Verdict) -> list[FindingDraft]:
    return [draft for draft in verdict.findings if draft.code.entry.blocks]


def _judge_limits(run: RunFacts, now: datetime, verdict: Verdict) -> None:
    warn_at = run.expires_at - run.policy.warning
    verdict.expired, verdict.expiring = now >= run.expires_at, now >= warn_at
    verdict.turning_points += [run.expires_at, warn_at]
    if run.wake_at:
        verdict.turning_points.append(run.wake_at)
    if run.lease_ends_at:
        verdict.turning_points.append(run.lease_ends_at)
    elif run.barren_claims >= run.policy.max_resumes:
        times = counted(run.barren_claims, "time")
        sentence = Sentence.of(f"The run was started {times} in a row and made no progress.")
        if error := sealed.hidden(run.last_error).strip().rpartition("\n")[2]:
            sentence = sentence.then(" Its last error was ", quote(printable(error, 300)))
        verdict.findings.append(FindingDraft(FindingCode.CRASH_LOOP, sentence, str(run.epoch)))


def _status(run: RunFacts, ask: Ask, verdict: Verdict) -> Status:
    if run.status in (*FINISHED, Status.SUSPENDED):
        return run.status
    # Between requests a live worker keeps its lease: it may yet report what settles the matter.
    if run.status == Status.RUNNING:
        return Status.HELD if _blocking(verdict) and ask is not Ask.NOTHING else Status.RUNNING
    if _blocking(verdict):
        return Status.HELD
    if any(verdict.moves[effect_id] is not Move.RESEND for effect_id in verdict.unsettled):
        return Status.INTERRUPTED
    # A ready run's premises are checked again at the claim, so their ageing does not take its clearance away.
    unchecked = any(want.kind == CheckKind.PREMISE for want in verdict.blocking_wants)
    return Status.INTERRUPTED if unchecked and run.status != Status.READY else Status.READY


def _is_dormant(run: RunFacts, verdict: Verdict) -> bool:
    if not (run.policy.open_ended and run.epoch and verdict.status == Status.READY):
        return False
    return not verdict.unsettled and not any(effect.owed for effect in run.effects)


def _judge_absence(run: RunFacts, now: datetime, verdict: Verdict) -> None:
    since = run.waiting_since_at if verdict.status == run.status else now
    if verdict.status == Status.READY:
        needed_at, task = [run.restart_at], "continue the run"
    elif verdict.status == Status.INTERRUPTED:
        unanswered = [want for want in verdict.blocking_wants if not want.failing]
        needed_at = [since if want.kind == CheckKind.PREMISE else want.due_at for want in unanswered]
        by_probe = all(want.by == CheckBy.PROBE for want in unanswered)
        task = "carry out the run's probes" if by_probe else "answer the run's checks"
    else:
        return
    if needed_at:
        limit = max(since, min(needed_at)) + run.policy.check_wait
        verdict.turning_points.append(limit)
        if now >= limit:
            sentence = Sentence.of(f"No worker came to {task} within {spoken(run.policy.check_wait)}.")
            verdict.findings.append(FindingDraft(FindingCode.UNCLAIMED, sentence))
