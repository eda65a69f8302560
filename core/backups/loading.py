"""Fills a vacant database from a snapshot: all of it or, whatever goes wrong, none."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import DataError, IntegrityError, OperationalError, connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper as Database
from django.db.migrations.executor import MigrationExecutor

from core.backups import tables
from core.backups.archive import draft_of
from core.backups.saving import MIGRATIONS_TABLE, Snapshot, lift_timeouts, plan_for, tables_after
from core.backups.tables import StoredTable
from core.db import clock, migrating, sessions
from core.errors import Refusal
from core.models import Operator, Project
from core.server.preflight import sole_server

_IN_USE = "The database is in use: stop the server first."


@contextmanager
def replacing() -> Iterator[None]:
    """Inside, the database has no tables. What it has at the end stands only if the block succeeds."""
    within = _one_transaction if connection.vendor == "postgresql" else _another_file
    with sole_server(settings.DATA_DIR), migrating.alone(), within():
        yield


def load(snapshot: Snapshot) -> int:
    """Build the tables as they were, fill them, compare them, and migrate. Return the number of rows."""
    plan = plan_for(snapshot.migrations)
    MigrationExecutor(connection).migrate(targets=[], plan=[(migration, False) for migration in plan])
    with transaction.atomic():
        if connection.vendor == "postgresql":
            # A migration that adds a foreign key leaves it immediate, and tables are filled in any order.
            with connection.cursor() as cursor:
                cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        rows = _fill(snapshot, tables_after(plan))
        # PostgreSQL alters no table that has checks outstanding.
        connection.check_constraints()
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
    return rows


def require_sole_use(database: Database) -> None:
    """On SQLite, this also keeps others out until the connection closes."""
    with database.cursor() as cursor:
        if database.vendor == "postgresql":
            others = (
                "SELECT 1 FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid() AND usesysid IS NOT NULL"
            )
            if sessions.is_pooled(database):
                # A pooler keeps connections that nobody uses. A node asks the time, so it would be heard.
                time.sleep(clock.WATCH_SECONDS + 0.5)
                others += " AND (state <> 'idle' OR query_start > now())"
            cursor.execute(others)
            if cursor.fetchone():
                raise Refusal(_IN_USE)
            return
        cursor.execute("PRAGMA busy_timeout = 1000")
        cursor.execute("PRAGMA locking_mode = EXCLUSIVE")
        try:
            cursor.execute("BEGIN EXCLUSIVE")
        except OperationalError as error:
            if "locked" not in str(error):
                raise
            raise Refusal(_IN_USE) from None
        cursor.execute("COMMIT")


def _fill(snapshot: Snapshot, expected: dict[str, StoredTable]) -> int:
    rows = 0
    for contents in snapshot.contents:
        table = expected.pop(contents.name, None)
        if table is None or list(table.columns) != contents.columns:
            raise Refusal(f"The table {contents.name} is not as its migrations describe it.")
        try:
            written = tables.write(connection, table, contents)
        except (DataError, IntegrityError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise Refusal(f"The database refuses a row of {table.name}: {cause}.") from None
        if not tables.holds(connection, table, written):
            raise Refusal(f"The table {table.name} does not read back as it was written.")
        rows += written.rows
    if expected:
        raise Refusal(f"The table {min(expected)} is missing.")
    return rows


def _vacant_tables() -> list[str]:
    """What `safepoint migrate` made, if nothing was stored there since."""
    present = connection.introspection.table_names()
    ours = {*tables.of_models(apps), MIGRATIONS_TABLE}
    # SQLite's search index has several tables, named after the one that it covers.
    is_foreign = any(not name.startswith(tuple(ours)) for name in present)
    # Every other row belongs to one of these.
    roots = [model for model in (Project, Operator) if model._meta.db_table in present]
    if is_foreign or any(model._default_manager.exists() for model in roots):
        raise Refusal("The database has data: name an empty one, or a new SAFEPOINT_DATA_DIR.")
    return [name for name in present if name in ours]


@contextmanager
def _one_transaction() -> Iterator[None]:
    with transaction.atomic():
        lift_timeouts(connection)
        vacant = _vacant_tables()
        require_sole_use(connection)
        with connection.cursor() as cursor:
            for name in vacant:
                cursor.execute(f"DROP TABLE {connection.ops.quote_name(name)} CASCADE")
        yield


@contextmanager
def _another_file() -> Iterator[None]:
    """Django cannot migrate SQLite inside a transaction."""
    _vacant_tables()
    require_sole_use(connection)
    # As the last connection, it takes the write-ahead log with it.
    connection.close()
    path = connection.settings_dict["NAME"]
    with draft_of(Path(path)) as draft:
        connection.settings_dict["NAME"] = draft
        try:
            yield
            empty_log(connection)
        finally:
            connection.close()
            connection.settings_dict["NAME"] = path


def empty_log(database: Database) -> None:
    """Closing would do it too, but would say nothing if the disk were full."""
    with database.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
