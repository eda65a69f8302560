"""Runs a statement that was put together once, as a prepared one."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import connection

ON_POSTGRESQL = connection.vendor == "postgresql"

if ON_POSTGRESQL:
    from core.sql.prepared import Statements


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
    with database.wrap_database_errors:
        link = _ready(database, sql)
        return link.rows(sql, parameters) if ON_POSTGRESQL else list(link.execute(sql, parameters))


def count_rows(database: Any, sql: str, parameters: Sequence[Any]) -> int:
    """How many it finds or changes, with no health check."""
    with database.wrap_database_errors:
        link = _ready(database, sql)
        return int(
            link.run(sql, parameters).ntuples if ON_POSTGRESQL else link.execute(sql, parameters).rowcount
        )


def _ready(database: Any, sql: str) -> Any:
    if database.connection is None:
        database.ensure_connection()
    if database.force_debug_cursor:
        database.queries_log.append({"sql": sql, "time": "0"})
    if not ON_POSTGRESQL:
        return database.connection
    statements = getattr(database, "statements", None)
    if statements is None or statements.link is not database.connection:
        statements = database.statements = Statements(database.connection)
    return statements
