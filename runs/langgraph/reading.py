"""Reads a checkpoint whole, and the ancestors from which its delta channels are rebuilt."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from django.db.models import QuerySet

from core.errors import Conflict
from core.http.limits import memory, reads
from core.text import digest_of
from runs.models import Thread, ThreadCheckpoint, ThreadValue, ThreadWrite

T = TypeVar("T")

# Well inside every database's limit on parameters.
BATCH_ROWS = 500


@dataclass(frozen=True)
class CheckpointContents:
    values: dict[str, ThreadValue]
    writes: list[ThreadWrite]


def checkpoints(
    thread: QuerySet[Thread], namespace: str | None = None, checkpoint: str | None = None
) -> QuerySet[ThreadCheckpoint]:
    """Newest first."""
    rows = ThreadCheckpoint.objects.filter(thread__in=thread).order_by("-id")
    if namespace is not None:
        rows = rows.filter(namespace_digest=digest_of(namespace))
    return rows.filter(key=checkpoint) if checkpoint else rows


def before(rows: QuerySet[ThreadCheckpoint], key: str) -> QuerySet[ThreadCheckpoint]:
    """LangGraph also bounds a subgraph's checkpoints by one of its parent's, and then only ids compare."""
    bound = rows.filter(key=key).values_list("id", flat=True).first()
    return rows.filter(key__lt=key) if bound is None else rows.filter(id__lt=bound)


def contents(checkpoint: ThreadCheckpoint) -> CheckpointContents:
    found = CheckpointContents(
        _values(checkpoint, checkpoint.channels), _writes(checkpoint, [checkpoint.key])
    )
    _require_intact(checkpoint, found, checkpoint.channels)
    return found


def history(checkpoint: ThreadCheckpoint, channels: Collection[str]) -> CheckpointContents:
    """Each channel's value at the nearest ancestor that has one, and the writes since, oldest first."""
    siblings = ThreadCheckpoint.objects.filter(
        thread=checkpoint.thread_id, namespace_digest=checkpoint.namespace_digest
    )
    chain = ancestors(checkpoint, {row.key: row for row in outlines(siblings)}, channels)
    seeds = {name: row.channels[name] for row, names in chain for name in names if name in row.channels}
    wanted = {row.key: names for row, names in reversed(chain)}
    writes = [each for each in _writes(checkpoint, list(wanted)) if each.channel in wanted[each.checkpoint]]
    found = CheckpointContents(_values(checkpoint, seeds), writes)
    _require_intact(chain[-1][0] if chain else checkpoint, found, seeds)
    return found


def outlines(rows: QuerySet[ThreadCheckpoint]) -> QuerySet[ThreadCheckpoint]:
    return rows.defer("data", "metadata")


def ancestors(
    checkpoint: ThreadCheckpoint, by_key: Mapping[str, ThreadCheckpoint], channels: Iterable[str]
) -> list[tuple[ThreadCheckpoint, frozenset[str]]]:
    """The ancestors that these channels need, nearest first, each with the channels that need it. Pure."""
    chain, remaining, seen = [], frozenset(channels), {checkpoint.key}
    # An agent names the parents, so they could form a ring.
    while remaining and checkpoint.parent in by_key and checkpoint.parent not in seen:
        checkpoint = by_key[checkpoint.parent]
        seen.add(checkpoint.key)
        chain.append((checkpoint, remaining))
        remaining = remaining.difference(checkpoint.channels)
    return chain


def batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH_ROWS] for start in range(0, len(items), BATCH_ROWS))


def _values(checkpoint: ThreadCheckpoint, digests: Mapping[str, str]) -> dict[str, ThreadValue]:
    rows = ThreadValue.objects.filter(thread=checkpoint.thread_id, digest__in=digests.values())
    reads.reserve_for(rows, ["data"])
    stored = {row.digest: row for row in rows}
    return {name: stored[digest] for name, digest in digests.items() if digest in stored}


def _writes(checkpoint: ThreadCheckpoint, keys: list[str]) -> list[ThreadWrite]:
    """In the order of `keys`, and within each in the order in which LangGraph applied them."""
    rows = ThreadWrite.objects.filter(
        thread=checkpoint.thread_id, namespace_digest=checkpoint.namespace_digest
    )
    places = {key: place for place, key in enumerate(keys)}
    wanted = [rows.filter(checkpoint__in=batch) for batch in batches(keys)]
    memory.reserve(sum(reads.weigh(each, ["data"]) for each in wanted) * memory.BYTES_PER_BYTE)
    found = [row for each in wanted for row in each]
    return sorted(found, key=lambda row: (places[row.checkpoint], row.task_path, row.task, row.index))


def _require_intact(oldest: ThreadCheckpoint, found: CheckpointContents, channels: Collection[str]) -> None:
    """Reads take no lock, and half a state must not pass for the whole."""
    if len(found.values) < len(channels) or not ThreadCheckpoint.objects.filter(id=oldest.id).exists():
        raise Conflict("thread_changed", "The checkpoint was deleted while it was being read.")
