"""DBOS, which writes to PostgreSQL from the agent's own process."""

from dbos import DBOS

from benchmarks.stage import timed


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
def steps(texts: list[str]) -> list[float]:
    return timed(lambda _, text: _step(text), texts)
