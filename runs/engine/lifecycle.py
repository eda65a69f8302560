"""The transitions that the gate does not make by itself: starting, losing the lease, and finishing."""

from datetime import datetime, timedelta
from typing import Any

from core.models import Agent
from core.payloads import Payload
from core.text import digest_of, spoken
from effects import ledger, premises
from effects.choices import EffectState
from runs.choices import Closure, EventKind, Interruption, Status
from runs.engine import findings, mark_due
from runs.engine.transaction import RunTransaction
from runs.finding_codes import FindingCode
from runs.gate import FindingDraft
from runs.models import Run
from runs.policy import backoff
from runs.sentences import Sentence

POLICY_HOLD = FindingDraft(
    FindingCode.OPERATOR_HOLD, Sentence.of("The run's policy lets only a person resume it.")
)
_UNPLANNED = (Interruption.LAPSED, Interruption.RELEASED, Interruption.HELD)


def start(agent: Agent, key: str, policy: dict[str, Any], now: datetime, **columns: Any) -> RunTransaction:
    """A new run, ready for its first claim. The caller saves it."""
    run = Run(
        project_id=agent.project_id,
        agent=agent,
        key=key,
        key_digest=digest_of(key),
        policy_fields=agent.policy | policy,
        status=Status.READY,
        created_at=now,
        progress_at=now,
        waiting_since_at=now,
        restart_at=now,
        due_at=now,
        **columns,
    )
    txn = RunTransaction(run, now)
    txn.update_expiry()
    txn.record(EventKind.STARTED)
    return txn


def end_lease(txn: RunTransaction, why: Interruption, error: str = "") -> None:
    """The part of `interrupt` that touches only the run and its history."""
    run, now = txn.run, txn.now
    run.status, run.lease_expires_at, run.error = Status.INTERRUPTED, None, error
    run.waiting_since_at, run.restart_at = now, now + backoff(run.barren_claims)
    run.pass_began_at = None
    txn.record(
        EventKind.INTERRUPTED, payload=Payload.of(error) if error else None, why=why, holder=run.holder
    )


def interrupt(txn: RunTransaction, why: Interruption, error: str = "") -> None:
    """End the lease. Whatever was in flight becomes unknown, and every premise needs another look."""
    run, now = txn.run, txn.now
    lease_end = txn.lease_ends_at()
    assert lease_end is not None
    end_lease(txn, why, error)
    # A worker that did not let go by itself may send for as long as it believes that it holds the lease.
    settle_from = now if why == Interruption.RELEASED else lease_end
    lose_attempts(txn, settle_from)
    premises.note_interruption(txn.rows.premises(), txn.rows.open_checks(), now)
    if why in _UNPLANNED and not run.policy.auto_resume:
        findings.add(txn, POLICY_HOLD)


def lose_attempts(txn: RunTransaction, settle_from: datetime) -> None:
    for effect in ledger.lose_attempts(txn.rows.in_flight(), settle_from=settle_from, now=txn.now):
        txn.record(
            EventKind.EFFECT_OUTCOME,
            effect=effect.id,
            label=effect.label,
            attempt=effect.attempt_number,
            outcome=EffectState.UNKNOWN,
            lost=True,
        )
        mark_due.about_effect(effect, besides=txn.run.id)


def expire(txn: RunTransaction) -> None:
    run, policy = txn.run, txn.run.policy
    too_old = txn.now >= run.created_at + policy.max_age
    if too_old:
        reason = f"It was older than its limit of {spoken(policy.max_age)}."
    else:
        reason = f"It made no progress for {spoken(policy.max_idle)}."
    abandon(txn, reason=reason)


def abandon(txn: RunTransaction, *, actor: str = "", **data: Any) -> None:
    if txn.run.status == Status.RUNNING:
        interrupt(txn, Interruption.ABANDONED)
    txn.record(EventKind.ABANDONED, actor=actor, **data)
    _finish(txn, Status.ABANDONED)
    mark_due.about_abandoned_parent(txn.run.id)


def complete(txn: RunTransaction, result: Payload | None) -> None:
    run = txn.run
    run.result, run.prune_at = result, txn.now + timedelta(seconds=run.policy.keep_checkpoints_seconds)
    txn.record(EventKind.COMPLETED)
    _finish(txn, Status.COMPLETED)


def _finish(txn: RunTransaction, status: Status) -> None:
    run = txn.run
    run.status, run.finished_at = status, txn.now
    run.lease_expires_at = run.wake_at = run.warned_at = run.paused_effect = run.awaited_id = None
    mark_due.about_end(run.id)
    for finding in txn.rows.findings():
        if finding.closed_at is None and not finding.entry.outlives_run:
            findings.close(txn, finding, Closure.RUN_ENDED)
