"""Brings the database up to date before a command uses it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from core.errors import Refusal

_ADVISORY_LOCK = int.from_bytes(b"safepnt!")


def migrate() -> None:
    with alone():
        if not connection.introspection.table_names():
            # Django records a migration after its commit, and a kill between the two would stop every later
            # start. SQLite changes tables in a transaction only if its foreign keys were turned off before.
            with connection.constraint_checks_disabled(), transaction.atomic():
                _apply_migrations()
        elif _is_behind():
            _apply_migrations()


def _apply_migrations() -> None:
    call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def require_migrated() -> None:
    with alone():
        if _is_behind():
            raise Refusal("The database is not up to date: run `safepoint migrate` first.")


def _is_behind() -> bool:
    # Nearly always the answer, and it spares every command the import of every migration.
    if set(MigrationRecorder(connection).applied_migrations()) == _on_disk():
        return False
    loader = MigrationLoader(connection)
    applied = set(loader.applied_migrations)
    replaced = {key for squashed in loader.replacements.values() for key in squashed.replaces}
    if any(app in loader.migrated_apps for app, _ in applied - set(loader.disk_migrations) - replaced):
        raise Refusal("The database was migrated by a newer version of Safepoint: upgrade this one.")
    return not applied >= set(loader.graph.nodes)


def _on_disk() -> set[tuple[str, str]]:
    folders = {app.label: Path(app.path, "migrations") for app in apps.get_app_configs()}
    return {(label, path.stem) for label, folder in folders.items() for path in folder.glob("[0-9]*.py")}


@contextmanager
def alone() -> Iterator[None]:
    # Taken before connecting: two first connections to a new SQLite file race to set its journal mode.
    with (settings.DATA_DIR / "migrate.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            with _locked_transaction() if connection.vendor == "postgresql" else nullcontext():
                yield
        finally:
            connection.close()


@contextmanager
def _locked_transaction() -> Iterator[None]:
    # The lock is the transaction's, because behind a pooler a session's lock outlives its client.
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
            # PostgreSQL alters no table that has checks outstanding, as one migration may leave for the next.
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        yield
