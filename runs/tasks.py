import threading

from core.alerts import outbox
from core.api import replies
from core.celery import app
from runs import probing, retention, summons
from runs import sweep as sweeping
from runs.alerts import telling

_sweeping = threading.Lock()


@app.task
def sweep() -> None:
    # Ticks that arrive during a long sweep would take every thread, and only slow it down.
    if _sweeping.acquire(blocking=False):
        try:
            sweeping.sweep()
        finally:
            _sweeping.release()
    probing.start()
    retention.prune_due()
    replies.forget_old()


@app.task
def probe() -> None:
    probing.start()


@app.task
def alert() -> None:
    telling.tell()
    outbox.start()
    outbox.forget_old()


@app.task
def summon() -> None:
    summons.summon()
    outbox.start()
