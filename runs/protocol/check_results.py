"""Hands out checks and takes their answers, from an agent's process or from a probe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from core.db.sql.queries import Query
from core.db.transactions import write_transaction
from core.errors import Invalid, NotFound
from core.models import Agent
from core.payloads import Payload
from effects import checks, ledger, premises
from effects.choices import CheckBy, CheckKind, CheckOutcome, EffectState, Witness
from effects.models import Check, Effect, Premise
from runs.choices import EventKind
from runs.engine import effect_changed, expected_effects, unjudged
from runs.engine.assessment import reassess, reassess_if_due, reassess_if_overdue
from runs.engine.transaction import RunTransaction, locked_run
from runs.engine.unjudged import sparing_the_rest
from runs.models import Run
from runs.sentences import Sentence, title

REVIEWS_PER_POLL = 20
POLL_MARK_EVERY = timedelta(seconds=10)
JUDGE_WITHIN = timedelta(seconds=2)
_NOT_HANDED_OUT = (
    *(f"premise__{name}" for name in ("value", "baseline", "latest", "watch", "differences", "unaccounted")),
    *(f"effect__{name}" for name in ("match", "result", "sets")),
)


@dataclass(frozen=True, kw_only=True)
class Answer:
    """An effect's `outcome`, a premise's `value`, or the `error` that kept the look from proving anything."""

    outcome: str | None = None
    result: Payload | None = None
    result_missing: bool = False
    value: Payload | None = None
    error: str | None = None
    retry_after: timedelta | None = None


def due_for(agent: Agent) -> QuerySet[Check]:
    """What a polling worker should look at. Reviews late runs first, so it needs no sweep."""
    now = timezone.now()
    for run_id in Run.objects.filter(agent=agent, due_at__lte=now).values_list("id", flat=True)[
        :REVIEWS_PER_POLL
    ]:
        with sparing_the_rest(f"run {run_id}"):
            reassess_if_due(run_id)
    if agent.polled_at is None or agent.polled_at < now - POLL_MARK_EVERY:
        with write_transaction():
            Agent.objects.filter(id=agent.id).update(polled_at=now)
    due = Q(by=CheckBy.AGENT, closed_at=None, due_at__lte=timezone.now())
    return Check.objects.filter(due, agent=agent).select_related("effect", "premise").defer(*_NOT_HANDED_OUT)


def hand_out(handed: Sequence[Check]) -> None:
    now = timezone.now()
    # One at a time: without their runs' locks, holding several rows could deadlock.
    for check in handed:
        if check.handed_at is None:
            with write_transaction():
                checks.hand_out([check], now)


def answer_check(check_id: UUID, answer: Answer, agent: Agent | None = None) -> Check:
    return answer_checks({check_id: answer}, agent)[0]


def answer_checks(answers: Mapping[UUID, Answer], agent: Agent | None = None) -> list[Check]:
    """Take answers to checks of one run, and judge it once. Pass `agent` unless they are the server's own."""
    known = Check.objects.filter(id__in=list(answers))
    if agent:
        known = known.filter(agent=agent, by=CheckBy.AGENT)
    asked = {check.id: check for check in known}
    if len(asked) < len(answers):
        raise NotFound("There is no such check.")
    run_id, *others = {check.run_id for check in asked.values()}
    if others:
        raise Invalid("answers", "Must all be to checks of one run.")
    for check in asked.values():
        _require_fit(check, answers[check.id])
    with locked_run(run_id, serving=agent is not None) as txn:
        reassess_if_overdue(txn)
        with unjudged.held_on_failure(txn):
            # A row may have been closed, or even cleared away, while this waited for the lock.
            still_there = list(known.select_related("effect", "premise").order_by("asked_at", "id"))
            _take_answers(txn, still_there, answers)
            asked |= {check.id: check for check in still_there}
    return [asked[check_id] for check_id in answers]


def _take_answers(txn: RunTransaction, answered: Sequence[Check], answers: Mapping[UUID, Answer]) -> None:
    is_news = False
    for check in answered:
        if check.effect:
            is_news = True
            _answer_effect(txn, check, check.effect, answers[check.id])
        elif check.premise and check.closed_at is None:
            is_news |= _answer_premise(txn, check, check.premise, answers[check.id])
    checks.clear_older(answered, txn.now)
    if is_news or not _due_premise_check(txn.run.id, txn.now):
        reassess(txn)
    elif txn.run.due_at:
        # Judging costs as much as the run has premises, so it is left to the last answer or the sweep.
        txn.run.due_at = min(txn.run.due_at, txn.now + JUDGE_WITHIN)


@Query
def _due_premise_check(run_id: UUID, now: datetime) -> QuerySet[Check]:
    return Check.objects.filter(run_id=run_id, effect=None, closed_at=None, due_at__lte=now).only("id")[:1]


def _require_fit(check: Check, answer: Answer) -> None:
    if answer.error is not None:
        return
    if check.kind == CheckKind.EFFECT and answer.outcome is None:
        raise Invalid("outcome", "The check of an effect is answered with `outcome` or `error`.")
    if check.kind == CheckKind.PREMISE and answer.value is None:
        raise Invalid("value", "The check of a premise is answered with `value` or `error`.")


def _answer_effect(txn: RunTransaction, check: Check, effect: Effect, answer: Answer) -> None:
    failed = answer.error is not None or answer.outcome == EffectState.UNKNOWN
    if not failed and answer.outcome == EffectState.APPLIED:
        _found(txn, check, effect, answer)
    elif check.closed_at is not None:
        return
    elif effect.state != EffectState.UNKNOWN or effect.in_flight or _began_before_doubt(check, effect):
        checks.close(check, CheckOutcome.WITHDRAWN, txn.now)
    elif failed:
        _close(txn, check, CheckOutcome.FAILED, answer, is_news=effect.failures == 0)
        checks.note_failure(effect, txn.now, longest=txn.run.policy.recheck, retry_after=answer.retry_after)
        effect.save_changes()
    else:
        _not_found(txn, check, effect, answer)


def _began_before_doubt(check: Check, effect: Effect) -> bool:
    return effect.unknown_at is not None and checks.looked_at(check) < effect.unknown_at


def _found(txn: RunTransaction, check: Check, effect: Effect, answer: Answer) -> None:
    """Finding the effect counts at once, even for a check that was withdrawn."""
    was = effect.state
    # Once a new attempt has begun, a slow look-up may have seen that one, and says nothing of the old.
    if was not in (EffectState.UNKNOWN, EffectState.NOT_APPLIED):
        return
    _close(txn, check, CheckOutcome.APPLIED, answer)
    checks.note_answer(effect, txn.now)
    expected_effects.note_applied(txn.run, effect)
    ledger.find_applied(effect, Witness.CHECK, answer.result, txn.now, result_missing=answer.result_missing)
    if was == EffectState.NOT_APPLIED:
        effect_changed.contradict(
            txn, effect, Sentence.of(title(effect.title), " was written off, but a look-up has found it.")
        )
    effect_changed.follow_up(txn, effect, was=was)


def _not_found(txn: RunTransaction, check: Check, effect: Effect, answer: Answer) -> None:
    assert effect.settles_at is not None
    counts = checks.looked_at(check) >= effect.settles_at
    _close(
        txn,
        check,
        CheckOutcome.NOT_APPLIED,
        answer,
        is_news=counts or not effect.seen_absent,
        early=not counts,
    )
    checks.note_answer(effect, txn.now)
    if counts:
        ledger.write_off(effect, Witness.CHECK, txn.now)
        effect_changed.follow_up(txn, effect, was=EffectState.UNKNOWN)
    else:
        effect.seen_absent = True
        effect.save_changes()


def _answer_premise(txn: RunTransaction, check: Check, premise: Premise, answer: Answer) -> bool:
    """Return whether it can open or close a finding."""
    if answer.error is not None or answer.value is None:
        # The wait for a source to come back is no part of a pass, and the other readings age during it.
        txn.run.pass_began_at = None
        _close(txn, check, CheckOutcome.FAILED, answer, is_news=premise.failures == 0)
        premises.note_failure(
            premise, txn.now, longest=txn.run.policy.recheck, retry_after=answer.retry_after
        )
        return True
    before, was_needed = premise.differences, premise.stale or premise.failures > 0
    was_in_question = bool(
        before or premise.failing_since_at or premise.noticed_change > premise.accepted_change
    )
    looked_at = checks.looked_at(check)
    premises.observe(premise, answer.value, looked_at=looked_at, now=txn.now, live_epoch=txn.run.live_epoch)
    outcome = CheckOutcome.CHANGED if premise.differences else CheckOutcome.UNCHANGED
    _close(txn, check, outcome, answer, is_news=was_needed or premise.differences != before)
    return was_in_question or bool(premise.differences)


def _close(
    txn: RunTransaction,
    check: Check,
    outcome: CheckOutcome,
    answer: Answer,
    *,
    is_news: bool = True,
    **data: bool,
) -> None:
    """A waiting run is checked for days, so only an answer that is news goes into its history."""
    checks.close(check, outcome, txn.now, answer.error or "")
    if is_news:
        seen = answer.value if outcome == CheckOutcome.CHANGED else None
        txn.record(
            EventKind.EFFECT_CHECKED if check.effect_id else EventKind.PREMISE_CHECKED,
            payload=Payload.of(answer.error) if answer.error else seen,
            label=check.subject.label,
            outcome=outcome,
            by=check.by,
            **{check.kind.value: check.subject_id, **data},  # type: ignore[arg-type]
        )
