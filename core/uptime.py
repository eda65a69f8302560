"""Knows when the API was down, because a worker that could not renew its lease must not lose it."""

import logging
import threading
import time
from datetime import datetime, timedelta

from django.db import Error, connection
from django.utils import timezone

from core.models import Pulse
from core.transactions import write_transaction

API = "api"
SWEEP = "sweep"
PULSE_SECONDS = 1
# A longer silence than this is an outage.
GAP = timedelta(seconds=3)

log = logging.getLogger(__name__)


def pulse(part: str, *, restarted: bool = False) -> None:
    with write_transaction():
        now = timezone.now()
        unbroken = Pulse.objects.filter(part=part, seen_at__gte=now - GAP)
        if restarted or not unbroken.update(seen_at=now):
            Pulse.objects.update_or_create(part=part, defaults={"since_at": now, "seen_at": now})


def last_pulse(part: str) -> Pulse | None:
    return Pulse.objects.filter(part=part).first()


def start_api_pulse() -> None:
    """Call in each web process before it serves."""
    pulse(API, restarted=True)
    threading.Thread(target=_keep_pulsing, name="api-pulse", daemon=True).start()


def lease_end(expires_at: datetime, lease: timedelta, now: datetime, *, serving: bool) -> datetime:
    """When a lease that is past `expires_at` really ends. `serving` says that the API is answering now."""
    api = last_pulse(API)
    if api is None:
        return expires_at
    if api.seen_at < now - GAP:
        return now + lease
    end = max(expires_at, api.since_at + lease)
    if not serving and api.seen_at < end <= now:
        # The API may have died just before the end. Its next pulse, or the lack of one, will tell.
        return now + timedelta(milliseconds=1)
    return end


def _keep_pulsing() -> None:
    while True:
        time.sleep(PULSE_SECONDS)
        try:
            pulse(API)
        except (Error, OSError) as error:
            log.warning("Cannot reach the database: %s", error)
            connection.close()
