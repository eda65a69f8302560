"""Tells other runs that their facts have moved, by making them due.

This only saves waiting: the gate reads the facts themselves at every claim, intent and decision.
"""

from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from core.transactions import write_transaction
from effects import changes
from effects.models import Effect
from effects.words import Scope
from runs.models import Run


def about_effect(effect: Effect, *, besides: UUID) -> None:
    if effect.scope == Scope.PROJECT:
        _after_commit(Q(id__in=effect.shares.values("run_id")) & ~Q(id=besides))
    if effect.resource:
        _after_commit(_readers(effect.project_id, effect.resource) & ~Q(id=besides))


def about_resource(project_id: UUID, resource: str) -> None:
    _after_commit(_readers(project_id, resource))


def _readers(project_id: UUID, resource: str) -> Q:
    return Q(id__in=changes.readers(project_id, resource).values("run_id"), finished_at=None)


def _after_commit(which: Q) -> None:
    def nudge() -> None:
        if Run.objects.filter(which).exists():
            with write_transaction():
                # In one order, so that two nudges cannot deadlock.
                locked = Run.objects.filter(which).order_by("id").select_for_update(no_key=True)
                Run.objects.filter(id__in=locked.values("id")).update(due_at=timezone.now())

    # Not sooner: a transaction that holds one run must never wait for another.
    transaction.on_commit(nudge, robust=True)
