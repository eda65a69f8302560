from celery import shared_task

from core.api import replies
from runs import probing, retention
from runs import sweep as sweeping


@shared_task
def sweep() -> None:
    sweeping.sweep()
    probing.start()
    retention.prune_due()
    replies.forget_old()


@shared_task
def probe() -> None:
    probing.start()
