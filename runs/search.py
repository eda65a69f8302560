"""Finds runs by whatever an operator has to hand: part of a key, title or label, or a whole id.

Two ways keep that quick however many runs there are. A common text fills a page from the newest runs. A rare
one is looked up in PostgreSQL's trigram indexes, or where there are none, by reading every run.
"""

from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from effects.models import Attempt, Effect, Share
from runs.models import Label, Run
from runs.words import UNFINISHED

# How many of the newest runs are read, and then how many if those show that it would fill the page.
WINDOWS = (500, 5000)
_LISTED_IDS = 1000


@dataclass(frozen=True)
class Found:
    runs: QuerySet[Any]
    # False if older matches were left out, because newer ones fill the page.
    is_whole: bool


def newest(runs: QuerySet[Any], project_id: UUID, text: str, wanted: int) -> Found:
    """Those of `runs` that match, or at least the newest `wanted` of them."""
    test, moments = matching(project_id, text), runs.order_by("-created_at").values_list("created_at")
    for window in WINDOWS:
        edge = moments[window : window + 1].first()
        if edge is None:
            return Found(runs.filter(test), is_whole=True)
        recent = runs.filter(test, created_at__gte=edge[0])
        count = recent.order_by("-created_at").values("created_at")[:wanted].count()
        if count == wanted:
            return Found(recent, is_whole=False)
        if count * WINDOWS[-1] < wanted * window:
            break
    indexed = _look_up(project_id, text)
    # Given the ids themselves, the planner knows how few they are.
    ids = list(indexed[: _LISTED_IDS + 1])
    return Found(runs.filter(id__in=ids if len(ids) <= _LISTED_IDS else indexed), is_whole=True)


def matching(project_id: UUID, text: str, run: str = "") -> Q:
    """A test of each row, for queries that have few. `run` is the path to the run, such as "run__"."""
    # Not EXISTS, which PostgreSQL may answer by reading every label first.
    label = Label.objects.filter(run=OuterRef(f"{run}id"), text__icontains=text).values("run")[:1]
    return (
        Q(**{f"{run}key__icontains": text})
        | Q(**{f"{run}title__icontains": text})
        | Q(**{f"{run}id__in": _named(project_id, text)})
        | Q(IsNull(Subquery(label), False))
    )


def _look_up(project_id: UUID, text: str) -> QuerySet[Any]:
    # Only finished runs are in the index, so that it costs a run at work nothing.
    worded = Run.objects.filter(Q(key__icontains=text) | Q(title__icontains=text), project=project_id)
    ids = worded.values_list("id", flat=True)
    labelled = Label.objects.filter(text__icontains=text).values_list("run", flat=True)
    named = Run.objects.filter(id__in=_named(project_id, text)).values_list("id", flat=True)
    return ids.filter(finished_at__isnull=False).union(ids.filter(status__in=UNFINISHED), labelled, named)


def _named(project_id: UUID, text: str) -> list[UUID]:
    """The run with this id, and those with an effect that has this idempotency key."""
    try:
        exact = UUID(text)
    except ValueError:
        return []
    # A provider may show a key that the effect has since replaced.
    sent = list(Attempt.objects.filter(idempotency_key=exact).values_list("effect", flat=True))
    effects = Effect.objects.filter(Q(idempotency_key=exact) | Q(id__in=sent), project=project_id)
    senders = dict(effects.values_list("id", "run_id"))
    sharers = Share.objects.filter(effect__in=senders).values_list("run_id", flat=True)
    return [exact, *senders.values(), *sharers]
