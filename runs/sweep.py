"""Reviews every run whose time has come. Safe to lose, to double and to run concurrently."""

import logging

from django.db import InterfaceError, OperationalError
from django.utils import timezone

from core import uptime
from core.errors import NotFound
from runs.assessment import review
from runs.models import Run

RUNS_PER_SWEEP = 5000

log = logging.getLogger(__name__)


def sweep() -> None:
    due = Run.objects.filter(due_at__lte=timezone.now()).order_by("due_at")
    for run_id in list(due.values_list("id", flat=True)[:RUNS_PER_SWEEP]):
        try:
            review(run_id, serving=False)
        except NotFound:
            continue
        except (OperationalError, InterfaceError):
            raise
        except Exception:
            # One run that cannot be judged must not keep the rest from it.
            log.exception("Cannot review run %s.", run_id)
    uptime.pulse(uptime.SWEEP)
