"""Takes a worker's word on an attempt. An outcome is never refused for being late."""

from dataclasses import dataclass, replace
from uuid import UUID

from core.errors import Invalid, NotFound
from core.models import Agent
from core.payloads import Payload
from effects import checks, ledger
from effects.ledger import Report
from effects.models import Attempt, Check, Effect
from effects.rules import Contradiction
from effects.words import CheckBy, EffectState, Scope, Witness
from runs import aftermath, passage
from runs.assessment import catch_up, reassess
from runs.case import Case, open_case
from runs.models import Run
from runs.words import Kind, Status


@dataclass(frozen=True)
class Receipt:
    effect: Effect
    run_id: UUID
    # Premises that the effect changed, and whose new baseline should be read at once.
    checks: list[Check]


def report_outcome(agent: Agent, effect_id: UUID, report: Report) -> Receipt:
    with open_case(_sender(agent, effect_id, report.attempt), agent) as case:
        run = case.run
        catch_up(case)
        effect = Effect.objects.get(id=effect_id)
        attempts = ledger.attempts_of(effect)
        if run.erased_at:
            report = replace(report, result=None, error="", result_missing=effect.scope == Scope.PROJECT)
        if not _is_repeat(attempts[report.attempt - 1], effect, report):
            _record(case, effect, attempts, report)
        assessment = reassess(case)
        rereads = passage.blocking_checks(assessment, [premise.id for premise in assessment.dossier.premises])
        rereads = [check for check in rereads if check.by == CheckBy.AGENT and run.status == Status.RUNNING]
        checks.hand_out(rereads, case.now)
        return Receipt(effect, run.id, rereads)


def _sender(agent: Agent, effect_id: UUID, number: int) -> UUID:
    attempts = Attempt.objects.filter(effect=effect_id)
    if run_id := attempts.filter(number=number).values_list("run_id", flat=True).first():
        return run_id
    if (
        Run.objects.visible_to(agent)
        .filter(id__in=Effect.objects.filter(id=effect_id).values("run_id"))
        .exists()
    ):
        raise Invalid("attempt", f"The effect has no attempt {number}.")
    raise NotFound("There is no such effect.")


def _is_repeat(attempt: Attempt, effect: Effect, report: Report) -> bool:
    # A second `unknown` is news: it says that the call may have been under way until now.
    said_before = attempt.witness == Witness.WORKER and attempt.outcome == report.outcome
    return said_before and report.outcome != EffectState.UNKNOWN and not effect.result_missing


def _record(case: Case, effect: Effect, attempts: list[Attempt], report: Report) -> None:
    run, was = case.run, effect.state
    seq = case.record(
        Kind.EFFECT_OUTCOME,
        payload=Payload.of(report.error) if report.error else None,
        effect=effect.id,
        label=effect.label,
        attempt=report.attempt,
        outcome=report.outcome,
        sent=report.sent,
    )
    disputed = ledger.record_report(effect, attempts, report, seq=seq, now=case.now)
    if run.is_finished and was == EffectState.NOT_APPLIED and effect.state == EffectState.APPLIED:
        # The provider's key prevents a duplicate, but the run ended in the belief that there was none at all.
        disputed = Contradiction.DELIVERED_LATE
    if disputed:
        aftermath.contradict(case, effect, f"Attempt {report.attempt} of “{effect.title}” {disputed.value}.")
    if effect.state == EffectState.APPLIED and was != EffectState.APPLIED and not run.is_finished:
        case.note_progress()
    aftermath.follow_up(case, effect, was=was)
