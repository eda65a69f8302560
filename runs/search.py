"""Finds runs by whatever an operator has to hand."""

from uuid import UUID

from django.db.models import Q

from effects.models import Attempt, Effect, Share
from runs.models import Label, Run


def matching(project_id: UUID, text: str) -> Q:
    """Part of a key, title or label; or a whole run id or idempotency key."""
    labelled = Label.objects.filter(run__project=project_id, text__icontains=text)
    found = Q(key__icontains=text) | Q(title__icontains=text) | Q(id__in=labelled.values("run"))
    try:
        exact = UUID(text)
    except ValueError:
        return found
    # A provider may show a key that the effect has since replaced.
    sent = Attempt.objects.filter(idempotency_key=exact).values("effect")
    effects = Effect.objects.filter(Q(idempotency_key=exact) | Q(id__in=sent), project=project_id)
    sharers = Share.objects.filter(effect__in=effects)
    return found | Q(id=exact) | Q(id__in=effects.values("run_id")) | Q(id__in=sharers.values("run_id"))


def about_matching_runs(project_id: UUID, text: str) -> Q:
    return Q(run__in=Run.objects.filter(matching(project_id, text), project=project_id).values("id"))
