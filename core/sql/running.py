"""Runs a statement that was put together once, as a prepared one."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

from cachetools import FIFOCache
from django.db import DEFAULT_DB_ALIAS, connection, connections

ON_POSTGRESQL = connection.vendor == "postgresql"

_KEPT_CURSORS = 6
# psycopg reuses its work on a statement only if it is given the very same bytes.
_encoded = lru_cache(1024)(str.encode)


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


def execute(sql: str, parameters: Sequence[Any], *, check_health: bool = True) -> list[tuple[Any, ...]]:
    """Return its rows, if it has any. Skipping the health check saves a round trip, and risks an error."""
    database = _ready(sql, check_health)
    with database.wrap_database_errors:
        if not ON_POSTGRESQL:
            return list(database.connection.execute(sql, parameters))
        cursor = _prepared(database.Database.RawCursor(database.connection), sql, parameters)
        return [] if cursor.rownumber is None else cursor.fetchall()


def count_rows(sql: str, parameters: Sequence[Any]) -> int:
    """How many it finds or changes, with no health check. Its cursor is kept, with the last parameters."""
    database = _ready(sql, check_health=False)
    with database.wrap_database_errors:
        if not ON_POSTGRESQL:
            return int(database.connection.execute(sql, parameters).rowcount)
        if not hasattr(database, "kept_cursors"):
            database.kept_cursors = FIFOCache(_KEPT_CURSORS)
        cursor = database.kept_cursors.get(sql)
        if cursor is None or cursor.connection is not database.connection:
            cursor = database.kept_cursors[sql] = database.Database.RawCursor(database.connection)
        count: int = _prepared(cursor, sql, parameters).rowcount
        return count


def _ready(sql: str, check_health: bool) -> Any:
    database = connections[DEFAULT_DB_ALIAS]
    if check_health:
        database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    if database.queries_logged:
        database.queries_log.append({"sql": sql, "time": "0"})
    return database


def _prepared(cursor: Any, sql: str, parameters: Sequence[Any]) -> Any:
    link = cursor.connection
    # Only meanwhile: psycopg would keep the text of Django's statements, which holds their payloads.
    link.prepare_threshold = 0
    try:
        return cursor.execute(_encoded(sql), parameters)
    finally:
        link.prepare_threshold = None
