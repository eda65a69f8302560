"""One connection that a web process's threads take turns on, for statements that commit by themselves.

Requests go round the threads, and so round as many PostgreSQL processes. The one that ran the last statement
is still in the processor's caches, and answers sooner.
"""

from collections.abc import Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from core.sql import running

# Empty while it is in use, and in a process that has none.
_free: list[Any] = []


def keep_one() -> None:
    database = connections.create_connection(DEFAULT_DB_ALIAS)
    database.inc_thread_sharing()
    _free.append(database)


def count_rows(sql: str, parameters: Sequence[Any]) -> int:
    """Nobody waits for it: a thread that finds it in use has its own."""
    try:
        database = _free.pop()
    except IndexError:
        return running.count_rows(connections[DEFAULT_DB_ALIAS], sql, parameters)
    try:
        return running.count_rows(database, sql, parameters)
    finally:
        # Even if it still answers: it may lead to what is now a standby, or have lost its statements.
        if database.errors_occurred:
            database.close()
        _free.append(database)
