"""What the parts share: scratch databases, a real server, a process for each contender, and the clock."""

import contextlib
import importlib
import itertools
import multiprocessing
import os
import pydoc_data.topics
import random
import signal
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

import psycopg

from tests.support.server import Server

T = TypeVar("T")
DATABASE_URL = "SAFEPOINT_TEST_DATABASE_URL"
_PROSE = " ".join(" ".join(pydoc_data.topics.topics.values()).split()).encode("ascii", "ignore").decode()


def run_part(name: str, quick: bool) -> None:
    unwind_on_signals()
    # Agents that are killed here must leave nothing in the home folder, and no tracing may slow a peer.
    os.environ.update(SAFEPOINT_SPOOL_DIR="off", LANGSMITH_TRACING="false")
    importlib.import_module(f"benchmarks.{name}").main(quick)


def unwind_on_signals() -> None:
    """Leave by the `with` blocks, which stop servers and drop databases, and ignore a second signal."""

    def unwind(number: int, frame: object) -> None:
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, signal.SIG_IGN)
        sys.exit(128 + number)

    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, unwind)


@contextlib.contextmanager
def database() -> Iterator[str]:
    """The URL of an empty database on the benchmark's PostgreSQL."""
    name, url = f"benchmark_{uuid.uuid4().hex}", os.environ[DATABASE_URL]
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
    finally:
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def server(**env: str) -> Server:
    """`safepoint up` with its default settings, on a database of its own."""
    return Server(SAFEPOINT_SWEEP_SECONDS="", **env)


def process(connect: Callable[..., None], *arguments: Any) -> ProcessPoolExecutor:
    """A fresh interpreter, so that one contender's threads and garbage cost no other anything."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), connect, arguments)


def alternating(contenders: Sequence[T], rounds: int) -> Iterator[T]:
    """Everyone once a round, with another one first each time."""
    for number in range(rounds):
        first = number % len(contenders)
        yield from (*contenders[first:], *contenders[:first])


def texts(count: int, size_bytes: int = 1000) -> list[str]:
    """English prose. Neighbours differ throughout, so that sending only the changes saves nothing."""
    starts = (random.randrange(len(_PROSE) - size_bytes) for _ in range(count))
    return [_PROSE[start : start + size_bytes] for start in starts]


def timed(write: Callable[[int, T], object], payloads: Sequence[T]) -> list[float]:
    """The milliseconds that each write took."""
    moments = [time.perf_counter()]
    for number, payload in enumerate(payloads):
        write(number, payload)
        moments.append(time.perf_counter())
    return gaps_ms(moments)


def gaps_ms(moments: Sequence[float]) -> list[float]:
    return [(later - earlier) * 1000 for earlier, later in itertools.pairwise(moments)]
