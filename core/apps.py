from typing import Any

from django.apps import AppConfig
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from core.db import sessions


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        connection_created.connect(sessions.set_up)
        connection_created.connect(_guard_batches)


def _guard_batches(connection: BaseDatabaseWrapper, **_: Any) -> None:
    from core.db.sql.writes import guard

    # First, because `execute_wrapper` takes the last one off as its block ends.
    if guard not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, guard)
