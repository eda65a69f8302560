"""Writes effects and their attempts. The caller holds the run's lock and owns the transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import QuerySet

from core.db.sql.queries import Query
from core.payloads import NULL, Payload
from core.text import printable
from effects import changes, retries, rules
from effects.checks import CheckSpec
from effects.choices import EffectState, Scope, Witness
from effects.models import Attempt, Effect
from safepoint._codec import shapes

DEFAULT_SETTLE_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Intent:
    """An effect as an agent asks for it."""

    name: str
    key: list[str]
    request: Payload = NULL
    match: Payload | None = None
    scope: str = Scope.RUN
    repeat_of: UUID | None = None
    function: str = ""
    summary: str = ""
    link: str = ""
    resource: str = ""
    changes: Sequence[str] = ()
    sets: Payload | None = None
    check: CheckSpec | None = None
    idempotent_seconds: float | None = None
    settle_seconds: float = DEFAULT_SETTLE_SECONDS
    needs_approval: bool = False
    fresh: bool = False
    undoable: bool = False
    resend: bool = False
    returns: shapes.Shape | None = None
    # Why the code cannot use the result that it was just given.
    result_fault: str = ""
    # Arguments that an earlier request may lack, or may have had: those at their defaults, and injected ones.
    optional: Sequence[str] = ()
    # For the replay check: the places that the call is inside, and the effects that the code has passed.
    within: Sequence[str] = ()
    passed: Sequence[UUID] = ()
    # Other calls may yet meet what is expected, so this one would rather wait than hold the run.
    patient: bool = False
    # Checks of premises that the caller has no means to answer.
    unreadable: Sequence[UUID] = ()

    @property
    def matched(self) -> Payload:
        return self.match or self.request

    @cached_property
    def match_digest(self) -> str:
        return self.match.digest() if self.match else self.request_digest

    @cached_property
    def request_digest(self) -> str:
        return self.request.digest()


@dataclass(frozen=True, kw_only=True)
class Report:
    """An attempt's outcome as its worker tells it."""

    attempt: int
    outcome: str
    result: Payload | None = None
    error: str = ""
    sent: bool = True
    result_missing: bool = False
    # The worker was stopping, so the lack of an answer says nothing about the provider.
    cut_short: bool = False
    # The refusal will pass, and the provider asks for this many seconds first.
    retry: bool = False
    retry_after: float = 0

    def among(self, attempts: list[Attempt]) -> Attempt:
        [reported] = [attempt for attempt in attempts if attempt.number == self.attempt]
        return reported


def draft(project_id: UUID, identity: UUID, intent: Intent, now: datetime) -> Effect:
    """An effect that has never been sent, not yet saved."""
    return Effect(
        project_id=project_id,
        identity=identity,
        name=intent.name,
        key=intent.key,
        scope=intent.scope,
        repeat_of_id=intent.repeat_of,
        state=EffectState.NOT_APPLIED,
        idempotency_key=rules.idempotency_key(identity, 0),
        created_at=now,
    )


def describe(effect: Effect, intent: Intent, *, run_id: UUID, agent_id: int, seq: int) -> None:
    """Take the request's terms. Only while the effect is not applied: otherwise the first request stands."""
    effect.run_id, effect.seq, effect.function = run_id, seq, intent.function
    effect.request, effect.match, effect.match_digest = intent.request, intent.match, intent.match_digest
    effect.summary, effect.link, effect.undoable = intent.summary, intent.link, intent.undoable
    effect.resource, effect.changes, effect.sets = intent.resource, list(intent.changes), intent.sets
    effect.idempotent_seconds, effect.settle_seconds = intent.idempotent_seconds, intent.settle_seconds
    effect.returns = intent.returns
    (intent.check or CheckSpec(by="")).apply_to(effect)
    make_findable(effect, agent_id)


def make_findable(effect: Effect, agent_id: int) -> None:
    """Fill the columns by which the ledger is searched across runs."""
    effect.agent_id, effect.key_text = agent_id, key_text(effect.key)
    effect.resource_digest = changes.resource_digest(effect.project_id, effect.resource)


def key_text(key: Sequence[str]) -> str:
    """The parts as the console lists them, so that a key which was copied from there is found."""
    return printable(", ".join(key))


def start_attempt(effect: Effect, *, run_id: UUID, agent_id: int, epoch: int, now: datetime) -> Attempt:
    if effect.state == EffectState.UNKNOWN:
        effect.resends_left -= 1
    else:
        # Changing the key any earlier would let a late outcome reopen the effect under a key never sent.
        if effect.key_spent:
            effect.key_number += 1
            effect.idempotency_key = rules.idempotency_key(effect.identity, effect.key_number)
            effect.key_first_sent_at = None
        effect.state, effect.resends_left = EffectState.STARTED, rules.MAX_RESENDS
        effect.key_spent = effect.owed = False
    effect.key_first_sent_at = effect.key_first_sent_at or now
    effect.run_id, effect.agent_id, effect.in_flight = run_id, agent_id, True
    effect.attempt_count, effect.send_at = effect.attempt_count + 1, None
    effect.save_changes()
    attempt = Attempt(
        effect_id=effect.id, number=effect.attempt_number, run_id=run_id, epoch=epoch, sent_at=now
    )
    attempt.idempotency_key, attempt.match_digest = effect.idempotency_key, effect.match_digest
    attempt.save_changes()
    return attempt


def record_report(
    effect: Effect, attempts: list[Attempt], report: Report, *, seq: int, now: datetime
) -> rules.Contradiction | None:
    """Settle one attempt on its worker's word."""
    attempt = report.among(attempts)
    # A call with no answer may still be on its way.
    lag = timedelta(seconds=effect.settle_seconds if report.outcome == EffectState.UNKNOWN else 0)
    disputed = rules.contradiction(
        before=attempt.outcome,
        report=report.outcome,
        others=[other.outcome for other in attempts if other is not attempt],
        effect_state=effect.state,
        deduplicated=_deduplicated(effect, attempts, now + lag),
    )
    if report.outcome == EffectState.APPLIED:
        _take_result(effect, report.result, Witness.WORKER, missing=report.result_missing)
    if attempt.outcome == EffectState.APPLIED:
        effect.save_changes()
        return disputed

    refused = report.outcome == EffectState.NOT_APPLIED and report.sent
    if refused and not attempt.is_refused:
        if not report.retry:
            attempt.refused_seq, attempt.refusal_epoch = seq, attempt.epoch
            effect.refusals, effect.deferrals = effect.refusals + 1, 0
        elif attempt is attempts[-1]:
            effect.deferrals += 1
            effect.send_at = now + retries.pause(effect.identity, effect.deferrals, report.retry_after)
        attempt.deferred = report.retry
        effect.key_spent |= attempt.idempotency_key == effect.idempotency_key
    if report.outcome == EffectState.UNKNOWN:
        _restart_settle_time(effect, now, now)
        if disputed:
            effect.resends_left = 0
    attempt.error = report.error
    effect.error = report.error or effect.error
    _end(attempt, report.outcome, Witness.WORKER, now)
    # Only the provider's final refusal of the last attempt lets a run do without the effect.
    _total(effect, attempts, now, owed=attempts[-1].refused_seq is None)
    return disputed


def lose_attempts(lost: list[Effect], *, settle_from: datetime, now: datetime) -> list[Effect]:
    """The run's lease has ended: whatever it had in flight may or may not arrive."""
    for effect in lost:
        attempts = attempts_of(effect)
        _end(attempts[-1], EffectState.UNKNOWN, "", now)
        _restart_settle_time(effect, settle_from, now)
        _total(effect, attempts, now)
    return lost


def find_applied(
    effect: Effect, witness: Witness, result: Payload | None, now: datetime, *, result_missing: bool = False
) -> None:
    """A check or a person found it in the world."""
    attempts = attempts_of(effect)
    candidates = [attempt for attempt in attempts if attempt.outcome != EffectState.NOT_APPLIED]
    # With several in doubt, nobody can tell which one arrived.
    if len(candidates) == 1 and candidates[0].outcome == EffectState.UNKNOWN:
        _end(candidates[0], EffectState.APPLIED, witness, now)
    if witness == Witness.CHECK and result == NULL:
        result = None
    _take_result(effect, result, witness, missing=result_missing)
    effect.state = EffectState.APPLIED
    _total(effect, attempts, now)


def give_result(effect: Effect, result: Payload) -> None:
    """A person gives the result of an applied effect, or corrects a person's."""
    _set_result(effect, result, Witness.OPERATOR)
    effect.save_changes()


def reject_result(effect: Effect, fault: str) -> None:
    """The code cannot use what a person or a look-up gave, so somebody must give it again."""
    effect.result, effect.result_missing, effect.result_fault = None, True, fault
    effect.save_changes()


def write_off(effect: Effect, witness: Witness, now: datetime) -> None:
    """A check or a person found nothing, so the effect is owed."""
    attempts = attempts_of(effect)
    for attempt in attempts:
        if attempt.outcome == EffectState.UNKNOWN:
            _end(attempt, EffectState.NOT_APPLIED, witness, now)
    effect.key_spent |= witness == Witness.OPERATOR
    _total(effect, attempts, now, owed=True)


def owe(effect_ids: Sequence[UUID], *, owed: bool) -> None:
    """What a person has approved must be sent, and what they have refused need not be."""
    Effect.objects.filter(id__in=effect_ids, state=EffectState.NOT_APPLIED).update(owed=owed)


def forget_deferrals(effect: Effect) -> None:
    effect.deferrals, effect.send_at = 0, None
    effect.save_changes()


def forbid_resends(effect_ids: Sequence[UUID]) -> None:
    Effect.objects.filter(id__in=effect_ids).update(resends_left=0)


def attempts_of(effect: Effect) -> list[Attempt]:
    return _attempts(effect.id)


@Query
def _attempts(effect_id: UUID) -> QuerySet[Attempt]:
    return Attempt.objects.filter(effect=effect_id).order_by("number")


@Query
def in_flight(run_id: UUID) -> QuerySet[Effect]:
    sent = Effect.objects.filter(run_id=run_id, in_flight=True)
    return sent.defer("request", "match", "result").order_by("seq", "id")


def _deduplicated(effect: Effect, attempts: list[Attempt], arrived_by: datetime) -> bool:
    # The report is the only bound on when a late call arrived.
    in_window = effect.key_expires_at is not None and arrived_by <= effect.key_expires_at
    live = [attempt for attempt in attempts if not attempt.is_refused] or attempts
    # Under one key, a provider carries out the first request, whatever the later ones ask for.
    sent = {(attempt.idempotency_key, attempt.match_digest) for attempt in live}
    return in_window and len(sent) == 1 and live[0].idempotency_key == effect.idempotency_key


def _set_result(effect: Effect, result: Payload, witness: Witness) -> None:
    effect.result, effect.result_by, effect.result_missing, effect.result_fault = result, witness, False, ""


def _take_result(effect: Effect, result: Payload | None, witness: Witness, *, missing: bool) -> None:
    # The code may already have been given the first result.
    if result is not None and not missing and (effect.applied_at is None or effect.result is None):
        _set_result(effect, result, witness)
    elif missing and effect.applied_at is None:
        effect.result_missing = True


def _restart_settle_time(effect: Effect, start: datetime, now: datetime) -> None:
    end = start + timedelta(seconds=effect.settle_seconds)
    effect.unknown_at, effect.settles_at = now, max(end, effect.settles_at or end)
    effect.seen_absent, effect.tried_at, effect.retry_at, effect.failures = False, None, None, 0


def _end(attempt: Attempt, outcome: str, witness: str, now: datetime) -> None:
    attempt.outcome, attempt.witness, attempt.ended_at = outcome, witness, now
    attempt.save_changes()


def _total(effect: Effect, attempts: list[Attempt], now: datetime, *, owed: bool = False) -> None:
    outcomes = [attempt.outcome for attempt in attempts]
    effect.state = rules.state_of(outcomes, was=effect.state)
    effect.in_flight = EffectState.STARTED in outcomes
    effect.owed = effect.state == EffectState.NOT_APPLIED and (owed or effect.owed)
    if effect.state == EffectState.APPLIED:
        effect.applied_at = effect.applied_at or now
    effect.save_changes()
