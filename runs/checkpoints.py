"""Stores a run's checkpoints so that each holds only what the one before did not, and reads them back."""

import hashlib
import threading
import zlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from cachetools import LRUCache
from django.db.models import Q, QuerySet

from core.errors import NotFound
from core.limits import memory
from core.payloads import NULL, Payload
from core.sql import writes
from core.sql.queries import Query
from runs import pieces
from runs.case import Case
from runs.models import Checkpoint, Run
from runs.words import Kind

# A read follows at most this many checkpoints back to a snapshot. A large state can afford more.
CHAIN = (64, 256)
CHAIN_BYTES_PER_LINK = 4096
# A state that is scattered over more rows than its size warrants is written out afresh.
SCATTER_BYTES_PER_ROW = 512
CACHE_BYTES = 16 * 2**20
_ROWS_PER_QUERY = 900

# Saves rebuilding the last state at every write. Keyed by content, so it cannot go out of date.
_recent: LRUCache[tuple[UUID, str], bytes] = LRUCache(CACHE_BYTES, getsizeof=lambda state: len(state) + 500)
_recent_lock = threading.Lock()


@dataclass(frozen=True)
class Saved:
    """A checkpoint, whole."""

    seq: int
    state: Payload
    position: Payload | None
    created_at: datetime


def store(case: Case, state: Payload, position: Payload | None = None) -> Checkpoint:
    run, digest = case.run, digest_of(state, position)
    seq = case.record(Kind.CHECKPOINT, bytes=len(state.raw))
    if digest != run.checkpoint_digest:
        run.checkpoint_digest = digest
        case.note_progress()
        # Code that starts from the top saves its old checkpoints again, however often it then crashes.
        if run.epoch <= 1 or not case.rows.has_checkpoint(digest):
            case.note_new_ground()
    row = Checkpoint(run_id=run.id, seq=seq, position=position, digest=digest, created_at=case.now)
    _describe(row, state.raw, case.rows.last_checkpoint())
    writes.insert(row)
    _remember(row, state.raw)
    return row


def at(run: Run, seq: int | None = None) -> Saved | None:
    """The checkpoint that a claim would have been given just after that event; by default, now."""
    row = _standing.first(run.id, run.seq if seq is None else seq)
    return Saved(row.seq, Payload(state_of(row)), row.position, row.created_at) if row else None


@Query
def _standing(run_id: UUID, seq: int) -> QuerySet[Checkpoint]:
    rows = Checkpoint.objects.filter(Q(aside_seq=None) | Q(aside_seq__gt=seq), run=run_id, seq__lte=seq)
    return rows.defer("fresh").order_by("-seq")[:1]


def state_of(row: Checkpoint) -> bytes:
    with _recent_lock:
        state = _recent.get((row.run_id, row.digest))
    return rebuild(row) if state is None else state


def rebuild(row: Checkpoint) -> bytes:
    """From the rows alone."""
    flat = pieces.flatten(_chain(row))
    memory.reserve(4 * sum(length for _, _, length in flat))
    sources = sorted({source for source, _, _ in flat})
    fresh: dict[int, bytes] = {}
    for start in range(0, len(sources), _ROWS_PER_QUERY):
        rows = Checkpoint.objects.filter(run=row.run_id, seq__in=sources[start : start + _ROWS_PER_QUERY])
        fresh |= {seq: zlib.decompress(packed) for seq, packed in rows.values_list("seq", "fresh")}
    if len(fresh) < len(sources):
        raise NotFound("The checkpoint has just been deleted.")
    return pieces.join(flat, fresh)


def digest_of(state: Payload, position: Payload | None) -> str:
    digest = hashlib.sha256(state.raw)
    digest.update(b"\0" + (position or NULL).raw)
    return digest.hexdigest()[:32]


def _describe(row: Checkpoint, state: bytes, previous: Checkpoint | None) -> None:
    row.pieces, row.depth, fresh = [(row.seq, 0, len(state))], 0, state
    shared, new = pieces.against(state_of(previous) if previous else b"", state, row.seq)
    if previous and len(new) < len(state):
        if previous.depth < min(max(len(state) // CHAIN_BYTES_PER_LINK, CHAIN[0]), CHAIN[1]):
            row.pieces, row.depth, fresh = shared, previous.depth + 1, new
        else:
            # A snapshot names the rows that hold its bytes, and does not copy them.
            flat = pieces.flatten([*_chain(previous), shared])
            if len({source for source, _, _ in flat}) <= CHAIN[0] + len(state) // SCATTER_BYTES_PER_ROW:
                row.pieces, fresh = flat, new
    row.fresh = zlib.compress(fresh, 6 if len(fresh) < 2**16 else 1)


def _chain(row: Checkpoint) -> list[list[pieces.Piece]]:
    earlier = Checkpoint.objects.filter(run=row.run_id, seq__lt=row.seq).order_by("-seq")
    links: list[Any] = []
    span = row.depth
    # With no lower bound, PostgreSQL may read and sort every checkpoint of the run.
    while len(links) < row.depth:
        if span >= 8 * row.seq:
            raise NotFound("The checkpoint has just been deleted.")
        span *= 8
        links = list(earlier.filter(seq__gte=row.seq - span).values_list("pieces", flat=True)[: row.depth])
    return [*reversed(links), row.pieces]


def _remember(row: Checkpoint, state: bytes) -> None:
    if len(state) < CACHE_BYTES // 2:
        with _recent_lock:
            _recent[row.run_id, row.digest] = state
