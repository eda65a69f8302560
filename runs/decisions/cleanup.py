"""Finishes what an abandoned run left behind: each applied effect is undone or ticked off."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, Subquery

from core.db.transactions import write_transaction
from core.errors import Conflict
from core.payloads import Payload
from core.text import digest_of, printable
from effects.choices import EffectState
from effects.models import Effect
from runs.choices import EventKind, Status
from runs.decisions import actions, offers
from runs.engine import lifecycle
from runs.engine.assessment import reassess
from runs.engine.evidence import Decision, deciding, require_evidence, run_deciding_on
from runs.engine.transaction import RunTransaction, locked_run
from runs.finding_codes import FindingCode
from runs.models import Finding, Run
from runs.models.run import FINDING_ORDER

UNDO_ENTRY = "safepoint.undo:"
# An undo waits for its worker as its run did, but must not share the limit that ended that run.
_INHERITED_POLICY = ("lease_seconds", "recheck_seconds", "check_wait_seconds")


def applied_effects(run: Run) -> QuerySet[Effect]:
    """What the run did to the world, newest first, each with how its undo is getting on."""
    undo = Run.objects.filter(undoes=OuterRef("id"))
    troubles = Finding.objects.filter(run=OuterRef("undo_run_id"), closed_at=None)
    refusals = troubles.filter(code=FindingCode.UNDO_FAILED)
    doubts = Effect.objects.filter(
        run_id=OuterRef("undo_run_id"), state__in=[EffectState.STARTED, EffectState.UNKNOWN]
    )
    return (
        Effect.objects.filter(run_id=run.id, state=EffectState.APPLIED)
        .annotate(undo_run_id=Subquery(undo.values("id")), undo_status=Subquery(undo.values("status")))
        .annotate(
            undo_refusal=Subquery(refusals.values("message")[:1]),
            undo_trouble=Subquery(troubles.order_by(*FINDING_ORDER).values("message")[:1]),
            undo_in_doubt=Exists(doubts),
        )
        .order_by("-seq")
    )


def undo_status(effect: Effect) -> offers.Undo | None:
    """For one of `applied_effects`. None if no undo was ordered."""
    row = vars(effect)
    if row["undo_status"] is None:
        return None
    return offers.Undo(row["undo_status"], row["undo_refusal"] is not None, row["undo_in_doubt"])


def acknowledge(run_id: UUID, decision: Decision) -> Run:
    """Take an abandoned run off the list. Its unknown effects stay in the queue."""
    with deciding(run_id, decision) as (txn, _):
        _require_abandoned(txn.run)
        if txn.run.acknowledged_at is None:
            txn.run.acknowledged_at = txn.now
            decision.record(txn, EventKind.ACKNOWLEDGED)
        return txn.run


def tick_off(effect_id: UUID, decision: Decision) -> Effect:
    """A person has dealt with the effect by hand, or chosen to leave it."""
    with _cleaning(effect_id, decision) as (txn, effect):
        if not offers.can_tick_off(effect, undo_status(effect)):
            raise _refusal(txn, "Its undo is under way or in doubt. Wait for it, or settle it on its page.")
        if undo_id := vars(effect)["undo_run_id"]:
            _call_off(undo_id, decision)
        effect.ticked_at = txn.now
        effect.save_changes()
        decision.record(txn, EventKind.TICKED_OFF, effect=effect.id, label=effect.label)
        return effect


def order_undo(effect_id: UUID, decision: Decision) -> Run:
    """Start a run whose one effect is the undo, so that it is as safe against crashes as any other."""
    with _cleaning(effect_id, decision) as (txn, effect):
        run, key = txn.run, f"undo:{effect.id}"
        if not effect.undoable or effect.request is None:
            raise _refusal(
                txn, "It has no undo that a worker could run. Deal with it by hand and tick it off."
            )
        sharers = Run.objects.filter(id__in=effect.shares.values("run_id"))
        if sharers.exclude(status=Status.ABANDONED).exists():
            raise _refusal(txn, "Another run asked for it too, and relies on it.")
        if (ordered := undo_status(effect)) and offers.can_undo(effect, ordered):
            again = _try_again(vars(effect)["undo_run_id"], decision)
            decision.record(txn, EventKind.UNDO_ORDERED, effect=effect.id, label=effect.label, run=again.id)
            return again
        is_taken = Run.objects.filter(agent=run.agent_id, key_digest=digest_of(key)).exists()
        if is_taken or not offers.can_undo(effect, undo_status(effect)):
            raise _refusal(txn, "Its undo was already ordered.")
        told = ("id", "name", "key", "request", "result", "idempotency_key")
        undo = lifecycle.start(
            run.agent,
            key,
            {name: value for name, value in run.policy_fields.items() if name in _INHERITED_POLICY},
            txn.now,
            title=printable(effect.undo_title, 200),
            entry=UNDO_ENTRY + effect.name,
            input=Payload.of({name: getattr(effect, name) for name in told}),
            undoes=effect,
            seal=run.seal,
        )
        undo.save()
        reassess(undo)
        undo.save()
        decision.record(txn, EventKind.UNDO_ORDERED, effect=effect.id, label=effect.label, run=undo.run.id)
        return undo.run


def _try_again(undo_id: UUID, decision: Decision) -> Run:
    with locked_run(undo_id, decision.by) as undo:
        reassess(undo)
    return actions.resume(undo_id, replace(decision, evidence=undo.run.evidence))


def _call_off(undo_id: UUID, decision: Decision) -> None:
    """An undo that went on later would reverse what a person has already dealt with."""
    with locked_run(undo_id, decision.by) as undo:
        if not undo.run.is_finished:
            lifecycle.abandon(undo, actor=decision.actor, reason="Its effect was ticked off instead.")
            undo.run.acknowledged_at = undo.now
            reassess(undo)


@contextmanager
def _cleaning(effect_id: UUID, decision: Decision) -> Iterator[tuple[RunTransaction, Effect]]:
    """Unlike other decisions, this leaves the evidence as it is: each row refuses a second press itself."""
    run_id = run_deciding_on(effect_id, decision)
    with write_transaction():
        # The undo first, which is the order in which its outcome takes the locks.
        list(Run.objects.filter(undoes=effect_id).select_for_update(no_key=True).values("id"))
        with locked_run(run_id, decision.by) as txn:
            reassess(txn)
            require_evidence(txn, decision)
            _require_abandoned(txn.run)
            effect = applied_effects(txn.run).filter(id=effect_id).first()
            if effect is None:
                raise _refusal(txn, "This run did not apply the effect.")
            if not offers.needs_cleanup(effect):
                raise _refusal(txn, "The effect has already been dealt with.")
            yield txn, effect


def _require_abandoned(run: Run) -> None:
    if not offers.can_clean_up(run):
        raise Conflict(
            "not_abandoned", f"The run is {run.status}. Only an abandoned run is cleaned up.", run=run
        )


def _refusal(txn: RunTransaction, message: str) -> Conflict:
    return Conflict("cleanup_refused", message, run=txn.run)
