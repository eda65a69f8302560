"""Brings the database up to date before a command uses it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

_ADVISORY_LOCK = int.from_bytes(b"safepnt!")


def migrate() -> None:
    with _alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


@contextmanager
def _alone() -> Iterator[None]:
    # Taken before connecting: two first connections to a new SQLite file race to set its journal mode.
    with (settings.DATA_DIR / "migrate.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            if connection.vendor == "postgresql":
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
            yield
        finally:
            # Ending the session is what releases the advisory lock.
            connection.close()
