"""Commits a batch of writes, if the run, the agent and the token are still as they were read."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain, count, islice
from typing import Any, NamedTuple

from django.db import connection

from core.accounts.identities import live_token
from core.db.sql import writes
from core.db.sql.running import ON_POSTGRESQL, count_rows, mark, parameter
from core.db.sql.writes import Batch, Detour, Shape
from core.db.transactions import lock_number, write_transaction
from core.models import Agent, Reply, Token
from effects.models import Attempt, Change, Effect, Premise
from runs.models import Checkpoint, Event, Label, Run, Step

# One row of each, since one statement could not write a row twice.
_WRITABLE = {Run, Step, Checkpoint, Effect, Attempt, Premise, Change, Reply}
_REPEATABLE = {Shape(Event), Shape(Label)}
_SAME_AGENT = "agent.id = {} AND agent.profile_version = {} AND agent.pause_version = {}"
_SAME_RUN = " AND stamp = {} AND epoch = {} AND lease_expires_at = {} AND status = 'running'"


class Outdated(Detour):
    """The run, the agent or the token is no longer as it was read."""


class Seen(NamedTuple):
    """The run as it was read. With the epoch and the lease, the fence holds even if a write left no stamp."""

    stamp: int
    epoch: int
    lease_expires_at: datetime | None


def commit(
    batch: Batch, *, seen: Seen | None, token: Token, agent: Agent, now: datetime, unheld: Sequence[str]
) -> None:
    """Nothing is written if it raises Detour. A run that was not `seen` is new.

    `unheld` names locks under which the ordinary path finds that a row is missing, and then inserts it.
    """
    shapes, _, own_values = zip(*batch, strict=True)
    # A lock that is taken this late guards what was read under it only through the new change's number.
    if batch.locks and shapes.count(Shape(Change)) != len(batch.locks):
        raise Detour
    values: list[Any] = [token.digest, parameter(now), agent.id, agent.profile_version, agent.pause_version]
    values += map(parameter, seen or ())
    if not ON_POSTGRESQL:
        place = _place_of_run(shapes)
        with write_transaction():
            if not count_rows(connection, _first_of_several(shapes[place]), values + own_values[place]):
                raise Outdated
            for write in (*batch[:place], *batch[place + 1 :]):
                writes.carry_out(write)
        return
    values += chain(map(lock_number, (*unheld, *batch.locks)), *own_values)
    if not count_rows(connection, _one_statement(shapes, len(unheld), len(batch.locks)), values):
        raise Outdated


@lru_cache(256)
def _place_of_run(shapes: tuple[Shape, ...]) -> int:
    """Raise Detour unless the run's stamp or a unique key guards every write."""
    models = [shape.model for shape in shapes if shape not in _REPEATABLE]
    if not _WRITABLE.issuperset(models) or len(set(models)) < len(models):
        raise Detour
    return [shape.model for shape in shapes].index(Run)


@lru_cache(256)
def _one_statement(shapes: tuple[Shape, ...], unheld: int, locks: int) -> str:
    numbers, of_run = count(1), _place_of_run(shapes)
    condition = _still_so(shapes[of_run], numbers)
    condition += "".join(f" AND pg_try_advisory_xact_lock({at}::bigint)" for at in _marks(numbers, unheld))
    # RETURNING takes these once the run is locked, which is the order on the ordinary path too.
    locking = "".join(f", pg_advisory_xact_lock({at}::bigint)" for at in _marks(numbers, locks))
    spelled = [
        writes.sql_of(shape, numbers, condition if place == of_run else "EXISTS (SELECT FROM run)")
        for place, shape in enumerate(shapes)
    ]
    parts = [f"run AS ({spelled.pop(of_run)} RETURNING 1{locking})"]
    parts += [f"write_{place} AS ({sql})" for place, sql in enumerate(spelled)]
    return f"WITH {', '.join(parts)} SELECT FROM run"


@lru_cache(256)
def _first_of_several(of_run: Shape) -> str:
    numbers = count(1)
    return writes.sql_of(of_run, numbers, _still_so(of_run, numbers))


def _still_so(of_run: Shape, numbers: Iterator[int]) -> str:
    callers = f"({live_token.spell(numbers)}) AS token JOIN core_agent AS agent ON agent.id = token.agent_id"
    condition = f"EXISTS (SELECT 1 FROM {callers} WHERE {_SAME_AGENT.format(*_marks(numbers, 3))})"
    return condition + _SAME_RUN.format(*_marks(numbers, 3)) if of_run.names else condition


def _marks(numbers: Iterator[int], how_many: int) -> list[str]:
    return [mark(number) for number in islice(numbers, how_many)]
