"""Kills whoever is carrying out a bulk job, in the middle of it.

A lock on one of the job's runs holds that process up, and PostgreSQL says which process it is.
"""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import psycopg

from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.schedule import Fault, Moment, Target
from benchmarks.chaos.trigger import Scene, Trigger

# A job whose process has died is due again after five seconds, and the others may be starting.
_PATIENCE_SECONDS = 60
_HELD_UP = "SELECT application_name FROM pg_stat_activity WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
_JOBS = "SELECT id::text FROM runs_bulk WHERE confirmed_at IS NOT NULL"

Connection = psycopg.Connection[Any]
Condition = Callable[[], bool]


class JobKills:
    def __init__(self, cluster: Cluster, database_url: str, trigger: Trigger) -> None:
        # Whoever kills PostgreSQL holds this too.
        self.database_is_spared = threading.RLock()
        self._cluster, self._url, self._trigger = cluster, database_url, trigger

    def jobs(self) -> list[str]:
        """From the database, because the answer that named one may have died with its node."""
        with self._connected() as connection:
            return [job_id for (job_id,) in connection.execute(_JOBS)]

    @contextmanager
    def stops(self, run_ids: Sequence[str]) -> Iterator[Callable[[Condition], None]]:
        """Lock the runs that are a third and two thirds through the job. Give what makes the kills."""
        places = sorted({len(run_ids) * third // 3 for third in (1, 2)}) if run_ids else []
        with ExitStack() as stack:
            stops = [stack.enter_context(self._connected()) for _ in places]
            for stop, place in zip(stops, places, strict=True):
                stop.execute("SELECT FROM runs_run WHERE id = %s FOR NO KEY UPDATE", [run_ids[place]])
            yield partial(self._kill_at, stops)

    def _kill_at(self, stops: list[Connection], is_answered: Condition) -> None:
        for stop in stops:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (name := _held_up_by(stop)):
                if time.monotonic() > deadline or (is_answered() and not self.jobs()):
                    return
                time.sleep(0.1)
            target = Target.NODE if name in self._cluster.ports else Target.WORKER
            self._trigger.strike(Fault(target, Moment.IN_A_JOB, 0), Scene(server=name))
            stop.rollback()

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        with self.database_is_spared:
            self._cluster.await_stores()
            with psycopg.connect(self._url) as connection:
                yield connection


def _held_up_by(stop: Connection) -> str:
    stop.execute("SELECT pg_stat_clear_snapshot()")
    return next((str(name) for (name,) in stop.execute(_HELD_UP)), "")
