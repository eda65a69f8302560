"""Sets up a connection to PostgreSQL, which may be a pooler's and so have no session of its own."""

import sys
from typing import Any

from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper as Database

# For each connection. Each holds a plan in PostgreSQL's memory.
KEPT_STATEMENTS = 150


def is_pooled(database: Database) -> bool:
    """A pooler greets its client with a process id of its own making."""
    database.ensure_connection()
    with database.wrap_database_errors:
        [(pid,)] = database.connection.execute("SELECT pg_backend_pid()")
    return bool(pid != database.connection.info.backend_pid)


def set_up(connection: Database, **_: Any) -> None:
    if connection.vendor != "postgresql":
        return
    link = connection.connection
    with connection.wrap_database_errors:
        # An intent that is acknowledged before it is on the disk can become a repeated effect.
        [(is_hasty,)] = link.execute("SELECT current_setting('synchronous_commit') = 'off'")
        if not is_pooled(connection):
            # On large tables PostgreSQL would spend seconds compiling queries that run in a millisecond.
            link.execute("SET jit = off" + ("; SET synchronous_commit = on" if is_hasty else ""))
            # Django turns preparing off. With this threshold, only a statement that asks for it is prepared.
            link.prepare_threshold, link.prepared_max = sys.maxsize, KEPT_STATEMENTS
        elif is_hasty:
            connection.close()
            raise OperationalError(f"A commit could be lost. {how_to_set('synchronous_commit = on')}")


def how_to_set(setting: str) -> str:
    return f"Behind a pooler, run `ALTER ROLE CURRENT_USER SET {setting}`, then restart the pooler."
