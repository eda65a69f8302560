"""What a parent asks about its children: to record, start, read and wait for them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import UUID

from django.utils import timezone

from core.db.transactions import after_commit, write_transaction
from core.errors import Conflict
from core.http.limits import reads
from core.models import Agent
from core.text import digest_of, printable
from runs.choices import AWAITS_WORKER, Status
from runs.engine import awaiting, batches, conflicts, expected_effects, seals, turns
from runs.engine.assessment import reassess, reassess_if_due
from runs.engine.expected_children import in_parts
from runs.engine.transaction import locked_run
from runs.gate import Ask
from runs.gate.children import Asked
from runs.models import ChildRecord, Run
from runs.protocol import child_check
from runs.protocol.leases import leased
from runs.protocol.starting import Start, find_or_create, require_own

MOST_AT_ONCE = 1000
_JUDGED_AT_ONCE = 50


@dataclass(frozen=True)
class Due:
    """The children that can be claimed now, and whether any can go on with no person, signal or sleep."""

    results: list[Run]
    moving: bool
    ended: bool


def record(
    agent: Agent,
    run_id: UUID,
    epoch: int,
    children: Sequence[Asked],
    name: str = "",
    within: Sequence[str] = (),
    passed: Sequence[UUID] = (),
    patient: bool = False,
) -> list[ChildRecord]:
    with leased(agent, run_id, epoch) as txn:
        expected_effects.leave_behind(txn, passed)
        return child_check.record(txn, name, children, within, patient=patient)


def read(
    agent: Agent, run_id: UUID, epoch: int, keys: Sequence[str], function: str, namesakes: Sequence[str] = ()
) -> list[Run]:
    """The runs that have these keys. Refuse a key that a child of this function cannot have."""
    with leased(agent, run_id, epoch) as txn:
        enclosing = batches.lineage(txn.run)
    found = Run.objects.filter(agent=agent, key_digest__in=[digest_of(key) for key in keys])
    reads.reserve_for(found, ["input", "result"])
    runs = list(found)
    for run in runs:
        if run.id in enclosing:
            problem = "is the parent, or a run that the parent is a part of"
        elif not (run.entry or (run.function and run.is_finished)):
            problem = "was begun by code that no worker can restart"
        else:
            require_own(run, function, namesakes)
            continue
        message = f"The run {printable(run.key, 200)} {problem}, so a child cannot use that key."
        raise Conflict("key_taken", message, run=run)
    return runs


def start(
    agent: Agent,
    run_id: UUID,
    epoch: int,
    entry: str,
    children: Sequence[Start],
    concurrency: int,
    policy: dict[str, Any] | None = None,
    seal_keys: Sequence[str] = (),
) -> None:
    """Put in line each child whose key has no run yet."""
    with leased(agent, run_id, epoch) as txn:
        by_digest = {digest_of(child.key): child for child in children}
        there = Run.objects.filter(agent=agent, key_digest__in=by_digest).values_list("key_digest", flat=True)
        for digest in set(there):
            del by_digest[digest]
        for child in by_digest.values():
            asked = replace(child, entry=entry, policy=policy or {}, parent_id=run_id)
            with locked_run(find_or_create(agent, asked), agent) as new:
                # Somebody else may just have made it.
                if new.run.parent_id == run_id and new.run.status == Status.READY and not new.run.epoch:
                    new.run.concurrency = concurrency
                    seals.adopt(new.run, seal_keys)
                    turns.adopt(new, child.thread)
                    batches.put_in_line(new, txn.run)
                    reassess(new)
        txn.note_progress()
        after_commit(partial(_set_concurrency, run_id, entry, concurrency), robust=True)


def due(agent: Agent, run_id: UUID, epoch: int, entry: str) -> Due:
    """For a parent whose own process runs its children. It is not idle while it does."""
    with leased(agent, run_id, epoch) as txn:
        txn.note_progress()
    children = batches.wanted(run_id, entry).only("key", "epoch")
    if not (found := _claimable(run_id, entry)):
        overdue = children.filter(due_at__lte=timezone.now()).values_list("id", flat=True)
        for child_id in list(overdue[:_JUDGED_AT_ONCE]):
            reassess_if_due(child_id)
        batches.fill(run_id, entry)
        found = _claimable(run_id, entry)
    # The line first: a child can leave it for a place between the two looks, and seldom the other way.
    moving = (
        found or batches.line(run_id, entry).exists() or children.filter(status__in=batches.PLACED).exists()
    )
    return Due(found, bool(moving), ended=not (moving or children.filter(finished_at=None).exists()))


def wait(agent: Agent, run_id: UUID, epoch: int, keys: Sequence[str]) -> None:
    """Return if there is nothing to wait for. Otherwise end the lease, and raise."""
    with leased(agent, run_id, epoch) as txn:
        run = txn.run
        run.child_records.filter(is_awaited=True).update(is_awaited=False)
        for part in in_parts(keys):
            run.child_records.filter(key_digest__in=map(digest_of, part)).update(is_awaited=True)
        if child := batches.pending(run).last():
            conflicts.require_at_rest(txn, Ask.WAIT)
            batches.clear_threads(run)
            awaiting.suspend(txn, child)
            reassess(txn)
            raise conflicts.stopped(run)


def _claimable(parent_id: UUID, entry: str) -> list[Run]:
    free = batches.of(parent_id, entry).filter(status__in=AWAITS_WORKER, restart_at__lte=timezone.now())
    return list(free.only("key", "epoch")[:MOST_AT_ONCE])


def _set_concurrency(parent_id: UUID, entry: str, concurrency: int) -> None:
    """The latest call's number stands for the earlier children too."""
    others = batches.of(parent_id, entry).filter(finished_at=None).exclude(concurrency=concurrency)
    with write_transaction():
        locked = others.order_by("id").select_for_update(no_key=True)
        Run.objects.filter(id__in=locked.values("id")).update(concurrency=concurrency)
    batches.fill(parent_id, entry)
