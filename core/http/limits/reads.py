"""Weighs stored payloads before a request reads them. The database knows their lengths without reading."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from django.db.models import BigIntegerField, Expression, Model, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Length

from core.db.columns import PayloadColumn
from core.http.limits import memory

M = TypeVar("M", bound=Model)

# A batch or a page holds this much, or else a single row.
BATCH_BYTES = 4 * 2**20
# No fewer than the longest page, and inside every database's limit on parameters.
_BATCH_ROWS = 1000


def payloads_of(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.name for field in model._meta.fields if isinstance(field, PayloadColumn))


def size(columns: Iterable[str]) -> Expression:
    """The bytes that one row has in these columns."""
    total: Any = Value(0, BigIntegerField())
    for column in columns:
        total += Coalesce(Length(column), 0)
    return total  # type: ignore[no-any-return]


def weigh(rows: QuerySet[Any], columns: Iterable[str]) -> int:
    return rows.aggregate(total=Sum(size(columns)))["total"] or 0


def reserve_for(rows: QuerySet[Any], columns: Iterable[str]) -> None:
    """For an answer that must hold them all."""
    memory.reserve(weigh(rows, columns) * memory.BYTES_PER_BYTE)


def in_batches(rows: QuerySet[M], columns: Iterable[str]) -> Iterator[M]:
    """The rows in their order, with only a few in memory at a time unless the caller keeps them."""
    for batch in batches(list(weighed(rows, size(columns)))):
        yield from load(rows, batch)


def weighed(rows: QuerySet[Any], weight: Expression, *columns: str) -> QuerySet[Any, Any]:
    """Each row's `pk` and `weight`, and these columns."""
    listed: QuerySet[Any] = rows.prefetch_related(None).annotate(weight=weight)
    return listed.values_list("pk", "weight", *columns, named=True)


def batches(entries: Sequence[Any]) -> Iterator[Sequence[Any]]:
    start = held = 0
    for place, entry in enumerate(entries):
        if place > start and (held + entry.weight > BATCH_BYTES or place - start == _BATCH_ROWS):
            yield entries[start:place]
            start, held = place, 0
        held += entry.weight
    if entries:
        yield entries[start:]


def load(rows: QuerySet[M], batch: Sequence[Any]) -> list[M]:
    memory.reserve(sum(entry.weight for entry in batch) * memory.BYTES_PER_BYTE)
    return list(rows.filter(pk__in=[entry.pk for entry in batch]))
