import threading

from core.celery import app
from core.http.api import replies
from core.outbound.alerts import outbox
from runs.checkpoints import retention
from runs.decisions import bulk_jobs
from runs.engine.enqueue import prompt_bulk
from runs.jobs import probes, wake_webhooks
from runs.jobs import sweep as sweeping
from runs.jobs.alerts import telling
from runs.reconciling import uploads

_sweeping = threading.Lock()
_deciding = threading.Lock()
_tidying = threading.Lock()


@app.task
def sweep() -> None:
    # Ticks that arrive during a long sweep would take every thread, and only slow it down.
    if _sweeping.acquire(blocking=False):
        try:
            sweeping.sweep()
        finally:
            _sweeping.release()
    probes.start()
    bulk()
    # It goes on until nothing is left, however long that takes, so one thread is enough.
    if _tidying.acquire(blocking=False):
        try:
            replies.forget_old()
            uploads.forget_old()
            retention.prune_due()
        finally:
            _tidying.release()


@app.task
def bulk() -> None:
    # One thread at most, so that large jobs leave the others to the sweep and the alerts.
    if _deciding.acquire(blocking=False):
        try:
            had_work = bulk_jobs.carry_on()
        finally:
            _deciding.release()
        if had_work:
            prompt_bulk()


@app.task
def probe() -> None:
    probes.start()


@app.task
def alert() -> None:
    telling.tell()
    outbox.start()
    outbox.forget_old()


@app.task
def summon() -> None:
    wake_webhooks.summon()
    outbox.start()
