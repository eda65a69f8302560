"""Deletes the checkpoints of completed runs when their policy says so."""

from django.utils import timezone

from core.models import Reply
from runs.choices import EventKind
from runs.engine.transaction import RunTransaction, locked_run
from runs.models import Run

BATCH_RUNS = 500


def prune_due() -> None:
    due = Run.objects.filter(prune_at__lte=timezone.now()).order_by("prune_at")
    while ids := list(due.values_list("id", flat=True)[:BATCH_RUNS]):
        for run_id in ids:
            with locked_run(run_id, serving=False) as txn:
                prune_if_due(txn)


def prune_if_due(txn: RunTransaction) -> None:
    run = txn.run
    if run.prune_at is None or txn.now < run.prune_at:
        return
    run.prune_at = None
    deleted, _ = run.checkpoints.all().delete()
    if deleted:
        txn.record(EventKind.PRUNED, checkpoints=deleted)
        # The kept answer to a claim holds a copy of the state.
        Reply.objects.filter(run_id=run.id, created_at__lte=run.finished_at).delete()
