from typing import Any

from django.apps import AppConfig
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        connection_created.connect(_without_jit)


def _without_jit(connection: BaseDatabaseWrapper, **_: Any) -> None:
    # On large tables PostgreSQL would spend seconds compiling queries that run in a millisecond.
    if connection.vendor == "postgresql":
        connection.connection.execute("SET jit = off")
