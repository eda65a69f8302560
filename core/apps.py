from typing import Any

from django.apps import AppConfig
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        connection_created.connect(_without_jit)
        connection_created.connect(_guard_batches)


def _without_jit(connection: BaseDatabaseWrapper, **_: Any) -> None:
    # On large tables PostgreSQL would spend seconds compiling queries that run in a millisecond.
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")


def _guard_batches(connection: BaseDatabaseWrapper, **_: Any) -> None:
    from core.sql.writes import guard

    # First, because `execute_wrapper` takes the last one off as its block ends.
    if guard not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, guard)
