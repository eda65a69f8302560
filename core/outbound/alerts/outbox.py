"""Alerts are rows until they arrive. Delivery is safe to lose, to double and to run concurrently."""

import threading
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from core.db.deleting import delete_all
from core.db.transactions import lock_name, write_transaction
from core.models import Channel, ChannelKind, Delivery
from core.outbound import thread_pool
from core.outbound.alerts import pagers, sending

# The wait after each failed try: a little over a day in all.
PAUSES = [timedelta(seconds=seconds) for seconds in (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 43200)]
# How long a try keeps others away. If its process dies, the alert goes out again after this.
TRY_LIFE = timedelta(seconds=4 * sending.TIMEOUT_SECONDS)
HISTORY_LIFE = timedelta(days=30)

Alert = dict[str, Any]

_lanes = thread_pool.Lanes(1)


def post(project_id: UUID, alert: Alert, now: datetime, by_incident: Sequence[Alert] = ()) -> None:
    """Queue it for each of the project's channels, in the caller's transaction.

    If it speaks of several incidents, pagers get `by_incident` in its place: one alert for each.
    """
    Delivery.objects.bulk_create(
        [
            Delivery(channel=channel, alert=each, created_at=now, due_at=now)
            for channel in _channels(project_id)
            for each in (by_incident if by_incident and _is_pager(channel) else [alert])
        ],
        batch_size=500,
    )


def resolve(project_id: UUID, resolutions: Sequence[Alert], now: datetime) -> None:
    """Queue each, which is of one incident, for pagers and webhooks. In chat and mail it would be noise."""
    rows = []
    for channel in _channels(project_id):
        if channel.kind == ChannelKind.WEBHOOK or _is_pager(channel):
            overtaken = _withdraw(channel, set(map(_incident_of, resolutions))) if _is_pager(channel) else ()
            for alert in resolutions:
                # A try that is under way must end first, or it would open the incident again.
                due_at = now + TRY_LIFE if _incident_of(alert) in overtaken else now
                rows.append(Delivery(channel=channel, alert=alert, created_at=now, due_at=due_at))
    Delivery.objects.bulk_create(rows, batch_size=500)


def post_once(channel: Channel, messages: dict[UUID, Alert]) -> None:
    """Queue those of the messages, by id, that were not queued before."""
    new = messages.keys() - set(Delivery.objects.filter(id__in=messages).values_list("id", flat=True))
    if not new:
        return
    with write_transaction():
        lock_name(f"channels {channel.project_id}")
        if Channel.objects.filter(id=channel.id).exists():
            now = timezone.now()
            rows = [
                Delivery(id=i, channel=channel, alert=messages[i], created_at=now, due_at=now) for i in new
            ]
            Delivery.objects.bulk_create(rows, ignore_conflicts=True)


def start() -> list[threading.Thread]:
    """Set about every delivery that is due, and return without waiting for any."""
    channel_ids = set(_due().values_list("channel", flat=True))
    return [thread for each in channel_ids for thread in _lanes.start(each, partial(work_through, each))]


def work_through(channel_id: UUID) -> None:
    while delivery := _take(channel_id):
        failure = sending.send(delivery.channel, delivery.id, delivery.alert)
        with thread_pool.database(), write_transaction():
            _note(delivery, failure, timezone.now())


def forget_old() -> None:
    delete_all(Delivery.objects.filter(created_at__lt=timezone.now() - HISTORY_LIFE, due_at=None))


def _channels(project_id: UUID) -> QuerySet[Channel]:
    lock_name(f"channels {project_id}")
    return Channel.objects.filter(project=project_id, agent=None)


def _is_pager(channel: Channel) -> bool:
    return channel.kind == ChannelKind.APPRISE and channel.target in pagers.SERVICES


def _incident_of(alert: Alert) -> str:
    return "".join(alert["data"].get("incidents", ()))


def _withdraw(channel: Channel, incidents: set[str]) -> set[str]:
    """Wake nobody for what is over. Returns the incidents for which an alert had been tried."""
    tried = set()
    for delivery in channel.deliveries.filter(due_at__isnull=False).select_for_update():
        if (incident := _incident_of(delivery.alert)) in incidents:
            delivery.due_at, delivery.error = None, "Its cause ended before it could be delivered."
            delivery.save(update_fields=["due_at", "error"])
            if delivery.tries:
                tried.add(incident)
    return tried


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(due_at__lte=timezone.now())


def _take(channel_id: UUID) -> Delivery | None:
    with thread_pool.database(), write_transaction():
        waiting = _due().filter(channel=channel_id).select_related("channel").order_by("created_at")
        if delivery := waiting.select_for_update(skip_locked=True, of=["self"]).first():
            delivery.due_at, delivery.tries = timezone.now() + TRY_LIFE, delivery.tries + 1
            delivery.save(update_fields=["due_at", "tries"])
        return delivery


def _note(delivery: Delivery, failure: sending.Failure | None, now: datetime) -> None:
    row = Delivery.objects.filter(id=delivery.id, delivered_at=None)
    if failure is None:
        row.update(due_at=None, delivered_at=now, error="")
        return
    due_at = None
    if delivery.tries <= len(PAUSES):
        due_at = now + max(PAUSES[delivery.tries - 1], failure.retry_after or timedelta())
    # A try that was given up for dead must not move the one that took its place, nor revive one withdrawn.
    row.filter(tries=delivery.tries, due_at__isnull=False).update(due_at=due_at, error=failure.reason)
