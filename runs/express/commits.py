"""Commits a batch of writes, if the run and the token are still as they were read."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from itertools import count
from typing import Any

from core.api import replies
from core.models import Reply, Token
from core.sql import writes
from core.sql.running import ON_POSTGRESQL, count_rows, mark, parameter
from core.sql.writes import Batch, Detour, Shape
from core.transactions import lock_number, write_transaction
from effects.models import Attempt, Effect
from runs.models import Checkpoint, Event, Run, Step

# What `Remembered` can follow.
_WRITABLE = {Run, Event, Step, Checkpoint, Effect, Attempt, Reply}
_STILL_SO = """stamp = {} AND status = 'running' AND EXISTS (
    SELECT 1 FROM core_token token JOIN core_agent agent ON agent.id = token.agent_id
    WHERE token.digest = {} AND agent.id = runs_run.agent_id AND agent.profile_version = {}
    AND token.revoked_at IS NULL AND (token.expires_at IS NULL OR token.expires_at > {})
)"""


class Outdated(Detour):
    """The run or the token is no longer as it was read."""


def commit(batch: Batch, *, stamp: int, token: Token, now: datetime, reply: Reply | None) -> None:
    """Nothing is written if it raises Detour."""
    [of_run] = [write for write in batch if write.shape.model is Run]
    others = [write for write in batch if write is not of_run]
    if len({id(write.row) for write in others}) < len(others):
        # One statement cannot write a row twice.
        raise Detour
    assert token.agent is not None
    values: list[Any] = [stamp, token.digest, token.agent.profile_version, parameter(now)]
    shapes = (of_run.shape, *(write.shape for write in others))
    if not ON_POSTGRESQL:
        with write_transaction():
            if not count_rows(_first_of_several(shapes), values + of_run.values):
                raise Outdated
            for write in others:
                writes.carry_out(write)
        return
    if reply:
        values.append(lock_number(replies.lock_of(reply)))
    for write in (of_run, *others):
        values += write.values
    if not count_rows(_one_statement(shapes, bool(reply)), values):
        raise Outdated


@lru_cache(256)
def _one_statement(shapes: tuple[Shape, ...], keeps_reply: bool) -> str:
    numbers = count(1)
    condition = _still_so(shapes, numbers)
    if keeps_reply:
        # A copy of this request may be on the ordinary path, and have found no reply yet.
        condition += f" AND pg_try_advisory_xact_lock({mark(next(numbers))}::bigint)"
    parts = [f"run AS ({writes.spell(shapes[0], numbers, condition)} RETURNING 1)"]
    for place, shape in enumerate(shapes[1:]):
        parts.append(f"write_{place} AS ({writes.spell(shape, numbers, 'EXISTS (SELECT FROM run)')})")
    return f"WITH {', '.join(parts)} SELECT 1 FROM run"


@lru_cache(256)
def _first_of_several(shapes: tuple[Shape, ...]) -> str:
    numbers = count(1)
    return writes.spell(shapes[0], numbers, _still_so(shapes, numbers))


def _still_so(shapes: tuple[Shape, ...], numbers: Iterator[int]) -> str:
    if any(shape.model not in _WRITABLE for shape in shapes):
        raise Detour
    return _STILL_SO.format(*(mark(next(numbers)) for _ in range(4)))
