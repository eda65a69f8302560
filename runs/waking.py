"""Tells the task process that a probe is wanted now. This only saves waiting for its next tick."""

import logging
from collections.abc import Iterable

from django.conf import settings
from django.db import transaction

from effects.models import Check
from effects.words import CheckBy
from runs.case import Case

log = logging.getLogger(__name__)


def wake_probes(case: Case, checks: Iterable[Check]) -> None:
    # A task starts the probes by itself, once for all the runs that it has reviewed.
    if case.serving and any(
        check.by == CheckBy.PROBE and check.due_at <= case.now and check.handed_at is None for check in checks
    ):
        transaction.on_commit(_send)


def _send() -> None:
    # Imported late, so that the web process of a server with no probes does not hold Celery in memory.
    from core.celery import app

    try:
        app.send_task("runs.tasks.probe", expires=max(settings.SWEEP_SECONDS, 5), ignore_result=True)
    except Exception as error:
        # Each transport has errors of its own, and the request has already succeeded.
        log.warning("Cannot reach the broker, so probes wait: %s", error)
