"""A checkpoint's state as pieces of bytes that it and earlier checkpoints hold. Pure."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from operator import itemgetter

from safepoint._deltas import delta

# (source, offset, length). The source is the seq of the checkpoint whose fresh bytes hold it, or PREVIOUS.
Piece = Sequence[int]
# The whole state of the checkpoint before.
PREVIOUS = 0


def against(previous: bytes, state: bytes, seq: int) -> tuple[list[Piece], bytes]:
    """The pieces of `state`, and the fresh bytes that checkpoint `seq` has to hold."""
    parts, fresh = delta(previous, state)
    pieces: list[Piece] = []
    used = 0
    for offset, length in parts:
        pieces.append((seq, used, length) if offset is None else (PREVIOUS, offset, length))
        used += length if offset is None else 0
    return pieces, fresh


def flatten(chain: Iterable[Sequence[Piece]]) -> list[Piece]:
    """The last state of a chain, oldest first, with no reference to PREVIOUS left."""
    flat: list[Piece] = []
    for pieces in chain:
        before, flat = flat, []
        starts = [0, *accumulate(map(itemgetter(2), before))]
        for piece in pieces:
            source, offset, length = piece
            flat += _cut(before, starts, offset, offset + length) if source == PREVIOUS else [piece]
    return flat


def join(pieces: Iterable[Piece], fresh: Mapping[int, bytes]) -> bytes:
    return b"".join([fresh[source][offset : offset + length] for source, offset, length in pieces])


def _cut(pieces: list[Piece], starts: list[int], start: int, end: int) -> list[Piece]:
    first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1) - 1
    cut = pieces[first : last + 1]
    source, offset, _ = cut[-1]
    cut[-1] = (source, offset, end - starts[last])
    source, offset, length = cut[0]
    cut[0] = (source, offset + start - starts[first], length - start + starts[first])
    return cut
