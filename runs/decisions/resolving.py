"""Takes a person's word on whether an effect happened, and on its result."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID

from core.errors import Conflict, Invalid
from core.payloads import Payload
from core.text import printable, spoken
from effects import ledger
from effects.choices import EffectState, Scope, Witness
from effects.models import Effect
from runs.choices import Closure, EventKind, Status
from runs.decisions import offers
from runs.decisions.offers import Offers
from runs.engine import conflicts, effect_changed, holds, mark_due
from runs.engine.evidence import Decision, deciding, run_deciding_on
from runs.engine.transaction import RunTransaction
from runs.finding_codes import Remedy
from runs.models import Finding
from runs.sentences import quote
from safepoint._codec import shapes


def resolve(
    effect_id: UUID,
    decision: Decision,
    outcome: str,
    result: Payload | None = None,
    *,
    force: bool = False,
    result_missing: bool = False,
) -> Effect:
    """Record what a person found at the provider. For an effect that has happened, that is its result.

    With no result the code gets None, unless `result_missing` says that one is still to come.
    """
    with deciding(run_deciding_on(effect_id, decision), decision) as (txn, assessment):
        effect = Effect.objects.get(id=effect_id)
        did, end = " found that ", " happened." if outcome == EffectState.APPLIED else " did not happen."
        if effect.state == outcome == EffectState.APPLIED:
            did, end = " gave the result of ", "."
        take_word(
            txn,
            effect,
            assessment.findings,
            decision,
            outcome,
            result,
            force=force,
            result_missing=result_missing,
        )
        holds.await_resume(txn, decision.actor + did, quote(effect.title), end)
        return effect


def take_word(
    txn: RunTransaction,
    effect: Effect,
    open_findings: Sequence[Finding],
    decision: Decision,
    outcome: str,
    result: Payload | None,
    *,
    force: bool = False,
    result_missing: bool = False,
) -> None:
    """The caller checks the evidence, and judges the run afterwards. A refusal has written nothing."""
    was = effect.state
    own = [finding for finding in open_findings if finding.effect_id == effect.id]
    settled = Offers(txn.run, own).settled_by(Remedy.RESOLVE, Remedy.SUPPLY_RESULT)
    if was == outcome == EffectState.APPLIED:
        _give_result(txn, effect, decision, result)
    else:
        # Evidence against a write-off is the one thing that lets a person take it back.
        takes_back = bool(settled) and outcome == EffectState.APPLIED and offers.is_written_off(effect)
        early = not takes_back and _require_resolvable(txn, effect, outcome, force=force)
        _settle(txn, effect, decision, outcome, result, early=early, result_missing=result_missing)
    for finding in settled:
        decision.close(txn, finding, Closure.RESOLVED)
    effect_changed.follow_up(txn, effect, was=was)


def _settle(
    txn: RunTransaction,
    effect: Effect,
    decision: Decision,
    outcome: str,
    result: Payload | None,
    *,
    early: bool,
    result_missing: bool,
) -> None:
    happened = outcome == EffectState.APPLIED
    result = _fitted(effect, result) if happened and result else None
    about: dict[str, Any] = {"effect": effect.id, "label": effect.label, "outcome": outcome, "forced": early}
    decision.record(txn, EventKind.RESOLVED, payload=result, **about)
    if happened:
        ledger.find_applied(effect, Witness.OPERATOR, result, txn.now, result_missing=result_missing)
    else:
        ledger.write_off(effect, Witness.OPERATOR, txn.now)


def _give_result(txn: RunTransaction, effect: Effect, decision: Decision, result: Payload | None) -> None:
    run = txn.run
    if effect.result is not None and effect.result_by != Witness.OPERATOR:
        message = (
            "The effect is applied and has its result. Only a result that a person gave can be corrected."
        )
        raise Conflict("not_unknown", message, run=run)
    if result is None and not effect.result_missing and effect.result is None:
        raise Conflict("not_unknown", "The effect is applied. Only its result can still be given.", run=run)
    if result is None:
        raise Invalid("result", "The effect is known to have happened. Give its result.")
    # Other runs may still need a shared result that is missing, whatever became of the run that sent it.
    is_needed = effect.scope == Scope.PROJECT and effect.result_missing
    if (run.status == Status.COMPLETED or (run.is_finished and run.erased_at)) and not is_needed:
        raise conflicts.stopped(run)
    result = _fitted(effect, result)
    about: dict[str, Any] = {
        "effect": effect.id,
        "label": effect.label,
        "outcome": effect.state,
        "forced": False,
    }
    how = "corrected" if effect.result or effect.result_fault else "given"
    decision.record(txn, EventKind.RESOLVED, payload=result, result=how, **about)
    ledger.give_result(effect, result)
    mark_due.about_result(effect, besides=run.id)


def _fitted(effect: Effect, result: Payload) -> Payload:
    """As it was sent, unless the code expects a class that JSON lacks, such as a date."""
    if not effect.shape:
        return result
    given = result.load()
    try:
        stored = shapes.fit(given, effect.shape)
    except shapes.Unfit as unfit:
        raise Invalid("result", printable(str(unfit))) from None
    return result if stored == given else Payload.of_loaded(stored)


def _require_resolvable(txn: RunTransaction, effect: Effect, outcome: str, *, force: bool) -> bool:
    """Return whether the person overrides settle time."""
    if effect.state == EffectState.STARTED or effect.in_flight:
        raise conflicts.in_flight(txn, [])
    if not offers.can_resolve(effect) or effect.settles_at is None:
        raise Conflict(
            "not_unknown", f"The effect is {effect.state}, so there is nothing to resolve.", run=txn.run
        )
    early = outcome == EffectState.NOT_APPLIED and offers.is_settling(effect, txn.now)
    if early and not force:
        wait = effect.settles_at - txn.now
        message = f"The call may still arrive. Look again in {spoken(wait + timedelta(seconds=0.5))}."
        raise Conflict("not_settled", message, run=txn.run, retry_after=wait.total_seconds())
    return early
