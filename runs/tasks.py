from celery import shared_task

from core.api import replies
from runs import sweep as sweeping


@shared_task
def sweep() -> None:
    sweeping.sweep()
    replies.forget_old()
