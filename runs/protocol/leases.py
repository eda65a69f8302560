"""What a worker does with its lease: keep it, give it back, or finish the run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from uuid import UUID

from core.models import Agent
from core.payloads import Payload
from runs.checkpoints import retention
from runs.choices import Interruption, Status
from runs.engine import conflicts, expected_effects, lifecycle
from runs.engine.assessment import reassess, reassess_if_overdue
from runs.engine.transaction import RunTransaction, locked_run
from runs.gate import Ask
from runs.models import Run
from runs.protocol import child_check, memories, replay_check


@contextmanager
def leased(agent: Agent, run_id: UUID, epoch: int) -> Iterator[RunTransaction]:
    """The run, if this epoch still holds it."""
    with locked_run(run_id, agent) as txn:
        keep(txn, epoch)
        yield txn


def keep(txn: RunTransaction, epoch: int) -> None:
    """Any write shows that the worker lives, and renews the lease."""
    reassess_if_overdue(txn)
    if txn.run.status != Status.RUNNING or txn.run.epoch != epoch:
        raise conflicts.lease_lost(txn.run)
    renew(txn)


def renew(txn: RunTransaction) -> None:
    txn.run.heartbeat_at, txn.run.lease_expires_at = txn.now, txn.now + txn.run.policy.lease


def release(agent: Agent, run_id: UUID, epoch: int, error: str = "") -> Run:
    with leased(agent, run_id, epoch) as txn:
        lifecycle.interrupt(txn, Interruption.RELEASED, error)
        reassess(txn)
        return txn.run


def give_up(agent: Agent, run_id: UUID, epoch: int, reason: str) -> Run:
    """The reason is in the agent's words, so it is kept as the run's error, which an erasure removes."""
    with leased(agent, run_id, epoch) as txn:
        lifecycle.interrupt(txn, Interruption.ABANDONED, reason)
        lifecycle.abandon(txn, reason="Its own code gave up.", by_code=True)
        reassess(txn)
        return txn.run


def complete(txn: RunTransaction, result: Payload | None = None, passed: Sequence[UUID] = ()) -> Run:
    expected_effects.leave_behind(txn, passed)
    conflicts.require_at_rest(txn, Ask.COMPLETE)
    replay_check.require_all_met(txn)
    child_check.require_all_met(txn)
    lifecycle.complete(txn, result)
    reassess(txn)
    memories.keep_conclusions(txn)
    retention.prune_if_due(txn)
    return txn.run
