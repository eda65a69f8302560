"""DBOS, which writes to PostgreSQL from the agent's own process."""

from dbos import DBOS, SetWorkflowID

from benchmarks import shop
from benchmarks.stage import timed

_texts: list[str] = []


def connect(url: str) -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "enable_otlp": False,
            "log_level": "ERROR",
            # By default it pings a connection before each use, which costs it round trips at every step.
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )
    DBOS.launch()


@DBOS.step()
def _step(text: str) -> str:
    return text


@DBOS.workflow()
def _take_steps() -> list[float]:
    return timed(lambda _, text: _step(text), _texts)


def steps(texts: list[str]) -> list[float]:
    # Not as an argument, which DBOS would have to store.
    _texts[:] = texts
    return _take_steps()


@DBOS.workflow()
def _four_steps(number: int) -> None:
    for _ in range(4):
        _step(_texts[number])


def workflows(texts: list[str]) -> list[float]:
    _texts[:] = texts
    return timed(lambda number, _: _four_steps(number), texts)


_read_total, _plan, _refund = (DBOS.step()(step) for step in (shop.read_total, shop.plan, shop.refund))


@DBOS.workflow()
def _refund_order(order_url: str) -> str:
    _refund(order_url, _plan(order_url, _read_total(order_url)))
    return "completed"


def refunds(url: str, order_urls: list[str]) -> None:
    def job(order_url: str) -> str:
        with SetWorkflowID(order_url):
            return DBOS.start_workflow(_refund_order, order_url).get_result()

    # Launching recovers the workflows that were cut short.
    connect(url)
    shop.work_on(order_urls, job)
    DBOS.destroy()
