"""The log of changes to resources, which lets one run's effect stop another with no look-up."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery, Window
from django.db.models.functions import RowNumber

from core.db.sql import writes
from core.db.sql.queries import Query
from core.db.transactions import lock_name
from core.text import digest_of
from effects.choices import EffectState
from effects.models import Change, Effect, Premise, Share
from effects.models.ledger import UNSETTLED

# The gate needs only the last, and a person is shown a few.
SHOWN_CHANGES = 8


def resource_digest(project_id: UUID, resource: str) -> str:
    return digest_of(project_id, resource) if resource else ""


def lock(project_id: UUID, resource: str) -> None:
    """No other change to it can commit between what the caller reads from now on and what it appends."""
    _lock(resource_digest(project_id, resource))


def _lock(digest: str) -> int | None:
    """A batch locks only as it commits. It notes the last number now, so that a change meanwhile collides."""
    name, batch = f"resource {digest}", writes.open_batch()
    if batch is None:
        lock_name(name)
        return None
    if name not in batch.locks:
        batch.locks[name] = last_number(digest)
    return batch.locks[name]


def append(
    project_id: UUID,
    resource: str,
    now: datetime,
    *,
    effect: Effect | None = None,
    actor: str = "",
    note: str = "",
) -> Change:
    digest = resource_digest(project_id, resource)
    # Numbers must commit in order, or a premise could accept one that it never saw.
    last = _lock(digest)
    change = Change(
        project_id=project_id,
        resource=resource,
        resource_digest=digest,
        number=(last_number(digest) if last is None else last) + 1,
        effect_id=effect.id if effect else None,
        actor=actor,
        note=note,
        created_at=now,
    )
    if effect:
        writes.insert(change)
    else:
        # A reported change is shown with its id.
        change.save(force_insert=True)
    return change


def last_number(digest: str) -> int:
    last = _last(digest)
    return last[0].number if last else 0


def shown_by_reading(digest: str, run_id: UUID, read_at: datetime) -> int:
    """The last change that a reading is sure to show. One made meanwhile, or in doubt, may be missing."""
    last = last_number(digest) if digest else 0
    if not last:
        return 0
    numbers = Change.objects.filter(resource_digest=digest).values_list("number", flat=True)
    # Asked apart and with no MIN, so that each has an index that spares it the whole log.
    meanwhile = numbers.filter(created_at__gt=read_at)
    in_doubt = numbers.filter(effect__state__in=UNSETTLED).exclude(effect__run_id=run_id)
    return min([last + 1, *meanwhile.union(in_doubt, all=True)]) - 1


def by_others(run_id: UUID, premises: Sequence[Premise]) -> dict[UUID, list[Change]]:
    """For each of the run's stored premises, the last changes that it neither made nor has accepted."""
    if not any(premise.resource_digest for premise in premises):
        return {}
    # A batch that is judged accepts no change, and makes only the run's own, which are left out anyway.
    newest = {
        p.resource_digest: _newest_by_others.committed(run_id, p.resource_digest, p.accepted_change)[::-1]
        for p in _overtaken.committed(run_id)
    }
    return {
        p.id: [change for change in newest.get(p.resource_digest, ()) if change.number > p.accepted_change]
        for p in premises
    }


def any_by_others(run_id: UUID) -> bool:
    return bool(_overtaken.committed(run_id))


def _foreign(run_id: UUID, digest: str | OuterRef, after: int | OuterRef) -> QuerySet[Change]:
    own = Q(effect__run_id=run_id) | Q(effect__in=Share.objects.filter(run_id=run_id).values("effect"))
    counted = Q(effect=None) | ~(own | Q(effect__state=EffectState.NOT_APPLIED))
    return Change.objects.filter(counted, resource_digest=digest, number__gt=after).order_by("-number")


@Query
def _last(digest: str) -> QuerySet[Change]:
    return Change.objects.filter(resource_digest=digest).only("number").order_by("-number")[:1]


@Query
def _overtaken(run_id: UUID) -> QuerySet[Premise]:
    """For each resource that others changed, the run's premise that has accepted the least."""
    place = Window(RowNumber(), partition_by="resource_digest", order_by="accepted_change")
    named = Premise.objects.filter(run_id=run_id).relied_on().exclude(resource_digest="")
    oldest = named.alias(place=place).filter(place=1).values("id")
    # Not EXISTS: for a busy resource, PostgreSQL may expect an early match and scan the table.
    newest = _foreign(run_id, OuterRef("resource_digest"), OuterRef("accepted_change")).values("number")[:1]
    overtaken = Premise.objects.filter(id__in=oldest, accepted_change__lt=Subquery(newest))
    return overtaken.only("resource_digest", "accepted_change")


@Query
def _newest_by_others(run_id: UUID, digest: str, after: int) -> QuerySet[Change]:
    return _foreign(run_id, digest, after)[:SHOWN_CHANGES]
