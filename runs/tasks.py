from celery import shared_task

from core.alerts import outbox
from core.api import replies
from runs import probing, retention, summons
from runs import sweep as sweeping
from runs.alerts import telling


@shared_task
def sweep() -> None:
    sweeping.sweep()
    probing.start()
    retention.prune_due()
    replies.forget_old()


@shared_task
def probe() -> None:
    probing.start()


@shared_task
def alert() -> None:
    telling.tell()
    outbox.start()
    outbox.forget_old()


@shared_task
def summon() -> None:
    summons.summon()
    outbox.start()
