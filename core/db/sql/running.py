"""Runs a statement that was put together once, as a prepared one."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import connection

ON_POSTGRESQL = connection.vendor == "postgresql"

if ON_POSTGRESQL:
    from psycopg import RawCursor


def mark(number: int) -> str:
    """The place of a parameter, counted from 1."""
    return f"${number}" if ON_POSTGRESQL else f"?{number}"


def parameter(value: Any) -> Any:
    """An id or a time as the database holds it."""
    if ON_POSTGRESQL:
        return value
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value


def id_parameter(value: UUID | str) -> Any:
    """Like the ORM, take an id as text too. SQLite would silently match nothing."""
    return parameter(UUID(value) if isinstance(value, str) else value)


def execute(
    database: Any, sql: str, parameters: Sequence[Any], *, check_health: bool = True
) -> list[tuple[Any, ...]]:
    """Return its rows, if it has any. Skipping the health check saves a round trip, and risks an error."""
    if check_health:
        database.close_if_health_check_failed()
    with _executed(database, sql, parameters) as cursor:
        # psycopg refuses to fetch after a plain write.
        return [] if ON_POSTGRESQL and cursor.rownumber is None else list(cursor.fetchall())


def count_rows(database: Any, sql: str, parameters: Sequence[Any]) -> int:
    """How many it changes, or on PostgreSQL finds, with no health check."""
    with _executed(database, sql, parameters) as cursor:
        return int(cursor.rowcount)


@contextmanager
def _executed(database: Any, sql: str, parameters: Sequence[Any]) -> Iterator[Any]:
    with database.wrap_database_errors:
        database.ensure_connection()
        if database.force_debug_cursor:
            database.queries_log.append({"sql": sql, "time": "0"})
        link = database.connection
        if ON_POSTGRESQL:
            # Behind a pooler, preparing stays off and `prepare` does nothing: see core.db.sessions.
            with RawCursor(link) as cursor:
                # A row of many columns is read in half the time in the binary format.
                yield cursor.execute(sql, parameters, prepare=True, binary=True)
        else:
            with closing(link.execute(sql, parameters)) as cursor:
                yield cursor
