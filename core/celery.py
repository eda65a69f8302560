"""The Celery app. Its settings are the CELERY_* names in core.settings."""

import os
from typing import Any

from celery import Celery, signals
from django.apps import apps
from django.conf import settings
from django.db import close_old_connections

# Celery ranks these variables above its settings, and they belong to the user's own Celery project.
for _name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[_name]

# Celery's Django fix-up would put the working directory first on sys.path, where users have their own `core`.
app = Celery("safepoint", fixups=[])
app.config_from_object(settings, namespace="CELERY")
app.autodiscover_tasks(lambda: [config.name for config in apps.get_app_configs()])
app.set_default()


@signals.task_prerun.connect
@signals.task_postrun.connect
def _drop_stale_connections(task: Any, **_: Any) -> None:
    # An eager task runs inside its caller's transaction.
    if not task.request.is_eager:
        close_old_connections()
