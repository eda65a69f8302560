"""The one way to do a large job: stored as a preview, confirmed, then carried out one run at a time.

A run's items commit together with its decision. So whoever carries a job out, a request or a task, may be
killed, doubled or concurrent, and each item is still decided once.
"""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection
from django.db.models import Count, Q
from django.utils import timezone

from core.accounts import audit
from core.db.transactions import write_transaction
from core.errors import Invalid, NotFound
from core.models import Membership, Role
from core.text import counted
from runs.decisions import bulk, bulk_effects, bulk_preview
from runs.decisions.bulk import BulkAction, Outcome, Plan
from runs.engine import mark_due
from runs.engine.enqueue import prompt_bulk
from runs.engine.evidence import Decision
from runs.engine.unjudged import sparing_the_rest
from runs.models import Bulk, BulkItem, Finding, Run

MOST_SELECTED = 10_000
KEPT_FOR = timedelta(days=30)
# A job with more items than this is left to the task process.
IN_REQUEST = 50
# How long a task works at one job, before other jobs and a shutdown get their chance.
TURN_SECONDS = 5.0
_ROWS_AT_ONCE = 200
_YIELD_SECONDS = 0.001
_FAILED = "The server failed on this run, so nothing was done to it. Its log has the cause."


@dataclass(frozen=True)
class Progress:
    """How many of a job's items have each outcome. Before it is confirmed, all count as left out."""

    pending: int = 0
    done: int = 0
    nothing_to_do: int = 0
    refused: int = 0
    left_out: int = 0

    @property
    def reached(self) -> int:
        return self.done + self.nothing_to_do + self.refused

    @property
    def total(self) -> int:
        return self.reached + self.pending


def require_few(count: int, most: int = 0) -> None:
    if not count:
        raise Invalid("runs", "Select at least one row first.")
    if count > (most := most or MOST_SELECTED):
        raise Invalid("runs", f"Select at most {most:,} rows. A search makes a group smaller.")


def prepare(
    by: Membership,
    action: BulkAction,
    run_ids: Collection[UUID] = (),
    back: str = "/",
    finding_ids: Collection[UUID] = (),
) -> Bulk:
    """Store the preview for these runs, and for the runs of these findings. It decides nothing."""
    require_few(len(run_ids) + len(finding_ids))
    rows = Finding.objects.filter(project=by.project_id, id__in=finding_ids).order_by("opened_at", "id")
    runs = list(dict.fromkeys([*run_ids, *rows.values_list("run", flat=True)]))
    return store(by, action, bulk_preview.forecast(by, action, runs, finding_ids), back)


def store(by: Membership, action: BulkAction, items: Sequence[BulkItem], back: str = "/") -> Bulk:
    job = Bulk(project_id=by.project_id, action=action, back=back, created_at=timezone.now())
    for item in items:
        item.bulk = job
    with write_transaction():
        job.save(force_insert=True)
    # Other writers get their turn in between. Nobody knows the job's id until all of it is stored.
    for first in range(0, len(items), _ROWS_AT_ONCE):
        with write_transaction():
            BulkItem.objects.bulk_create(items[first : first + _ROWS_AT_ONCE])
    _forget_old(by.project_id)
    return job


def find(job_id: UUID, by: Membership) -> Bulk:
    job = Bulk.objects.filter(project=by.project_id, id=job_id).first()
    if job is None:
        raise NotFound(f"There is no such bulk action. Each is kept for {KEPT_FOR.days} days.")
    return job


def confirm(
    job_id: UUID,
    by: Membership,
    note: str = "",
    held: Collection[UUID] = (),
    *,
    all_held: bool = False,
    resume: bool = False,
    wait: bool = False,
    with_it: Callable[[], object] = lambda: None,
) -> Bulk:
    """Start the job, and finish it if it is small or the caller will `wait`. Call it outside any transaction.

    `held` names the held runs to include. Only the first confirmation counts. `with_it` commits with it.
    """
    with write_transaction():
        job = Bulk.objects.select_for_update().get(id=job_id, project=by.project_id)
        if job.confirmed_at is None:
            if job.action == BulkAction.HOLD and not note.strip():
                raise Invalid("note", "Say why the runs are held. Whoever lifts a hold will need to know.")
            also = Q(plan=Plan.HELD) if all_held else Q(plan=Plan.HELD, run__in=held)
            if not (count := job.items.filter(Q(plan=Plan.INCLUDED) | also).update(outcome=Outcome.PENDING)):
                raise Invalid(
                    "held", "No run is included, so nothing was done. A held run must be asked for."
                )
            job.member, job.confirmed_by, job.note, job.resume = by, by.operator.name, note, resume
            job.confirmed_at = job.due_at = timezone.now()
            job.save()
            verb = "check" if job.action == BulkAction.REVERIFY else job.action
            audit.record(
                by, "bulk_confirmed", f"confirmed a bulk action to {verb} {counted(count, job.unit)}"
            )
            with_it()
    if wait or progress(job).pending <= IN_REQUEST:
        while job.due_at:
            take_turn(job)
    else:
        prompt_bulk()
    return job


def plans(job: Bulk) -> dict[str, int]:
    return dict.fromkeys(Plan.values, 0) | dict(job.items.values_list("plan").annotate(count=Count("id")))


def progress(job: Bulk) -> Progress:
    counts = job.items.values_list("outcome").annotate(count=Count("id"))
    return Progress(**{outcome or "left_out": count for outcome, count in counts})


def carry_on() -> bool:
    """Give a turn to the job that has waited longest. Return whether there was one."""
    job = Bulk.objects.filter(due_at__lte=timezone.now()).order_by("due_at").first()
    if job:
        take_turn(job)
    return job is not None


@mark_due.once_per_resource()
def take_turn(job: Bulk) -> None:
    stop_at = time.monotonic() + TURN_SECONDS
    # This only spares other nodes the same work. If this process dies, the job is due again by itself.
    _set_due(job, due_at=timezone.now() + timedelta(seconds=TURN_SECONDS))
    pending = job.items.filter(outcome=Outcome.PENDING)
    while run_ids := list(pending.order_by("id").values_list("run", flat=True)[:_ROWS_AT_ONCE]):
        for run_id in dict.fromkeys(run_ids):
            _carry_out(job, run_id)
            if time.monotonic() >= stop_at and pending.exists():
                _set_due(job, due_at=timezone.now())
                return
    _set_due(job, due_at=None)


def _set_due(job: Bulk, due_at: datetime | None) -> None:
    with write_transaction():
        Bulk.objects.filter(id=job.id, due_at__isnull=False).update(due_at=due_at)
    job.due_at = due_at


def _carry_out(job: Bulk, run_id: UUID) -> None:
    is_decided = False
    with sparing_the_rest(f"run {run_id} of bulk action {job.id}"):
        with write_transaction():
            if items := _lock_pending(job, run_id):
                _record(items, _decide(job, items))
        is_decided = True
    if not is_decided:
        # Tried again for ever, it would keep every later run waiting.
        with write_transaction():
            items = _lock_pending(job, run_id)
            _record(items, [(Outcome.REFUSED, _FAILED)] * len(items))
    if connection.vendor == "sqlite":
        # Its one lock goes to whoever asks first, which would always be this thread.
        time.sleep(_YIELD_SECONDS)


def _lock_pending(job: Bulk, run_id: UUID) -> list[BulkItem]:
    # The run before its items, which is the order in which an erasure takes them.
    list(Run.objects.filter(id=run_id).select_for_update(no_key=True).values("id"))
    # Given the outcome too, a database may choose the index that leads through the whole job.
    items = BulkItem.objects.filter(bulk=job.id, run=run_id)
    return sorted((item for item in items if item.outcome == Outcome.PENDING), key=lambda item: item.id)


def _record(items: Sequence[BulkItem], outcomes: Sequence[tuple[Outcome, str]]) -> None:
    for item, (outcome, message) in zip(items, outcomes, strict=True):
        BulkItem.objects.filter(id=item.id).update(outcome=outcome, message=message, result=None)


def _decide(job: Bulk, items: Sequence[BulkItem]) -> list[tuple[Outcome, str]]:
    # Read for each run, because a role can be taken away while the job is under way.
    member = Membership.objects.select_related("operator").filter(id=job.member_id or 0).first()
    if member is None or not member.has(Role.OPERATOR):
        return [(Outcome.REFUSED, f"{job.confirmed_by} may no longer decide in this project.")] * len(items)
    first = items[0]
    decision = Decision(by=member, evidence=first.evidence, note=job.note)
    if job.action == BulkAction.RECONCILE:
        return bulk_effects.decide(items, decision, resume=job.resume)
    return [bulk.decide(BulkAction(job.action), first, decision, resume=job.resume)]


def _forget_old(project_id: UUID) -> None:
    old = Bulk.objects.filter(project=project_id, created_at__lt=timezone.now() - KEPT_FOR, due_at=None)
    # A few at a time, as each may be large. That is still faster than they are made.
    for job in old[:3]:
        with write_transaction():
            job.delete()
