"""Lets the children of a `map` run a few at a time, and keeps a parent suspended until all have ended.

A child that has no *place* is *in line*: it is suspended, with its parent as the run that it awaits. It gives
its place up when it ends, is held or waits. Places are handed out loosely, after a commit and by the sweep.
Only the claim counts them under a lock. A parent that is held has none to give.
"""

from functools import partial
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from core.db.transactions import after_commit, lock_name
from runs.choices import AWAITS_WORKER, EventKind, Status
from runs.engine import awaiting, holds, lifecycle, mark_due
from runs.engine.enqueue import prompt_summons
from runs.engine.transaction import RunTransaction, locked_run
from runs.models import ChildRecord, Run

PLACED = (*AWAITS_WORKER, Status.RUNNING)


def of(parent_id: UUID | None, entry: str) -> QuerySet[Run]:
    return Run.objects.filter(parent=parent_id, entry=entry, concurrency__isnull=False).order_by(
        "created_at", "key"
    )


def wanted(parent_id: UUID | None, entry: str) -> QuerySet[Run]:
    return of(parent_id, entry).filter(~_is_dropped(parent_id))


def line(parent_id: UUID | None, entry: str) -> QuerySet[Run]:
    return wanted(parent_id, entry).filter(status=Status.SUSPENDED, awaited=parent_id)


def put_in_line(txn: RunTransaction, parent: Run) -> None:
    awaiting.suspend(txn, parent, for_place=True)
    txn.run.due_at = txn.now


def suspend_if_full(txn: RunTransaction) -> bool:
    """For a claim that is about to be granted. The caller judges the run afterwards."""
    run = txn.run
    if run.concurrency is None or (parent := _unfinished_parent(run.parent_id)) is None:
        return False
    lock_name(f"places {parent.id}")
    running = of(parent.id, run.entry).filter(status=Status.RUNNING).count()
    is_wanted = wanted(parent.id, run.entry).filter(id=run.id).exists()
    if is_full := not is_wanted or running >= _places(parent, run.concurrency):
        put_in_line(txn, parent)
    return is_full


def fill(parent_id: UUID | None, entry: str, *, serving: bool = True) -> None:
    """Give out the free places, or take back those too many, as when a lifted pause wakes every child."""
    if (parent := _unfinished_parent(parent_id)) is None:
        return
    placed = of(parent.id, entry).filter(status__in=PLACED)
    waiting = line(parent.id, entry)
    widths = (
        placed.values_list("concurrency", flat=True)[:1] or waiting.values_list("concurrency", flat=True)[:1]
    )
    free = _places(parent, widths[0] or 0) - placed.count() if widths else 0
    for run_id in list(waiting.values_list("id", flat=True)[: max(free, 0)]):
        with locked_run(run_id, serving=serving) as txn:
            if txn.run.is_in_line:
                _admit(txn)
    spare = placed.filter(status=Status.READY, restart_at__lte=timezone.now()).reverse()
    for run_id in list(spare.values_list("id", flat=True)[: max(-free, 0)]):
        with locked_run(run_id, serving=serving) as txn:
            if txn.run.status == Status.READY:
                put_in_line(txn, parent)


def clear_threads(parent: Run) -> None:
    """Before the parent waits, since a dropped child that is a turn would hold up the later ones for ever."""
    turns = Run.objects.filter(_is_dropped(parent.id), parent=parent, concurrency__isnull=False)
    for run_id in list(turns.filter(finished_at=None).exclude(thread="").values_list("id", flat=True)):
        with locked_run(run_id) as txn:
            if not (txn.run.epoch or txn.run.is_finished):
                _give_up(txn, "Its parent planned again, and did not ask for it.")
                txn.run.due_at = txn.now


def with_lines() -> list[tuple[UUID, str]]:
    """For the sweep, since a kill just after a child's end leaves its place empty."""
    waiting = Run.objects.filter(awaited__isnull=False, awaited=F("parent"), concurrency__isnull=False)
    return list(waiting.values_list("parent", "entry").distinct())


def pending(parent: Run) -> QuerySet[Run]:
    """The children that the parent's latest wait is still for."""
    keys = parent.child_records.filter(is_awaited=True).values("key_digest")
    runs = Run.objects.filter(Q(agent=parent.agent_id) | Q(parent=parent.id), key_digest__in=keys)
    # No worker can restart one that names no function. Only its parent's code can.
    needs_parent = Q(entry="", status__in=AWAITS_WORKER)
    unfinished = runs.filter(finished_at=None).exclude(needs_parent).exclude(id__in=lineage(parent))
    return unfinished.defer("input", "result").order_by("created_at", "key")


def lineage(run: Run) -> set[UUID]:
    """The run, and those that it is a part of."""
    found, parent_id = {run.id}, run.parent_id
    while parent_id and parent_id not in found:
        found.add(parent_id)
        parent_id = Run.objects.filter(id=parent_id).values_list("parent_id", flat=True).first()
    return found


def wake_for_claim(txn: RunTransaction) -> None:
    """Whoever calls a waiting parent can carry its children on, and there may be no worker to do it."""
    if txn.run.awaited_id:
        waited_for = pending(txn.run)
        if (
            waited_for.filter(id=txn.run.awaited_id).exists()
            and waited_for.exclude(status=Status.HELD).exists()
        ):
            awaiting.end(txn)


def before_judging(txn: RunTransaction) -> None:
    run = txn.run
    has_not_begun = run.concurrency is not None and run.epoch == 0 and not run.is_finished
    if has_not_begun and run.parent_id and not _unfinished_parent(run.parent_id):
        _give_up(txn, "Its parent ended before it began.")
    if run.is_in_line or (awaited := awaiting.awaited_by(run)) is None:
        return
    # The newest is likely to end last, so most children end without a look at their parent.
    if awaited.is_finished and (child := pending(run).last()):
        awaiting.suspend(txn, child)
    elif awaited.parent_id == run.id and not awaited.entry and awaited.status in AWAITS_WORKER:
        awaiting.end(txn)


def after_judging(txn: RunTransaction) -> None:
    run = txn.run
    if run.concurrency is not None and run.status not in PLACED and not run.is_in_line:
        after_commit(partial(fill, run.parent_id, run.entry, serving=txn.serving), robust=True)
    if run.parent_id and not run.entry and run.status in AWAITS_WORKER:
        mark_due.about_end(run.id)


def _unfinished_parent(parent_id: UUID | None) -> Run | None:
    return (
        Run.objects.filter(id=parent_id, finished_at=None).only("key", "status").first()
        if parent_id
        else None
    )


def _is_dropped(parent_id: UUID | None) -> Q:
    """It has not begun, and the parent has not asked for it since a replan or a rewind."""
    of_old_plan = ChildRecord.objects.filter(run=parent_id, key_digest=OuterRef("key_digest"), loose=True)
    return Q(Exists(of_old_plan), epoch=0)


def _give_up(txn: RunTransaction, reason: str) -> None:
    lifecycle.abandon(txn, reason=reason)
    # It has done nothing, so there is nothing to clean up.
    txn.run.acknowledged_at = txn.now


def _places(parent: Run, concurrency: int) -> int:
    return 0 if holds.is_held(parent) else concurrency


def _admit(txn: RunTransaction) -> None:
    run = txn.run
    awaiting.end(txn)
    run.due_at = txn.now
    # The gate has nothing to look at in a new run, so it need not wait for the sweep.
    if run.epoch == 0 and not txn.rows.findings():
        run.status = Status.READY
        txn.record(EventKind.STATUS_CHANGED, status=Status.READY)
        prompt_summons(txn)
