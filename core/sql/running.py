"""Runs a statement that was put together once, as a prepared one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections

ON_POSTGRESQL = connection.vendor == "postgresql"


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
    database = connections[DEFAULT_DB_ALIAS]
    if check_health:
        database.close_if_health_check_failed()
    if database.connection is None:
        database.ensure_connection()
    if database.queries_logged:
        database.queries_log.append({"sql": sql, "time": "0"})
    with database.wrap_database_errors:
        if ON_POSTGRESQL:
            return _prepared(database, sql, parameters)
        return list(database.connection.execute(sql, parameters))


def _prepared(database: Any, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    link = database.connection
    # Only meanwhile: psycopg would keep the text of Django's statements, which holds their payloads.
    link.prepare_threshold = 0
    try:
        cursor = database.Database.RawCursor(link).execute(sql.encode(), parameters)
        return [] if cursor.rownumber is None else cursor.fetchall()
    finally:
        link.prepare_threshold = None
