from importlib import import_module

from django.apps import AppConfig


class CoreConfig(AppConfig):
    name = "core"

    def ready(self) -> None:
        # Shared tasks bind to whichever Celery app is the default when they are first used.
        import_module("core.celery")
