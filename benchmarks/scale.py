"""Pages and idle tasks with a million runs stored, beside their cost with ten thousand."""

import contextlib
import importlib
import os
import statistics
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import django

from benchmarks import stage
from benchmarks.report import ratios, spread, table, target
from examples.loopback import Service

SIZES, QUICK_SIZES = (10_000, 1_000_000), (200, 30_000)


class Cost(NamedTuple):
    times_ms: list[float]
    rows_read: int


class Webhook(Service):
    def answer(self, method: str, path: list[str], body: Any) -> Any:
        return {}


def connect(url: str) -> None:
    os.environ.update({stage.DATABASE_URL: url, "DJANGO_SETTINGS_MODULE": "tests.settings"})
    django.setup()


def call(function: str, *arguments: Any) -> Any:
    # That module needs Django set up, which it is only in a database's own process.
    return getattr(importlib.import_module("benchmarks.stored_runs"), function)(*arguments)


def measure(sizes: tuple[int, int], each_open: int, rounds: int) -> dict[str, list[Cost]]:
    """For each page, its cost at either size."""
    with contextlib.ExitStack() as stack:
        webhook = stack.enter_context(Webhook()).url
        urls = [stack.enter_context(stage.database()) for _ in sizes]
        both = [stack.enter_context(stage.process(connect, url)) for url in urls]
        fills = [
            process.submit(call, "fill", url, size, each_open, webhook)
            for process, url, size in zip(both, urls, sizes, strict=True)
        ]
        for fill in fills:
            fill.result()
        return {name: _costs(both, name, rounds) for name in both[0].submit(call, "names").result()}


def _costs(both: list[ProcessPoolExecutor], name: str, rounds: int) -> list[Cost]:
    times: list[list[float]] = [[], []]
    for side in stage.alternating((0, 1), 1 + rounds):
        times[side].append(both[side].submit(call, "milliseconds", name).result())
    # The first round fills the caches.
    return [Cost(times[side][1:], both[side].submit(call, "rows_read", name).result()) for side in (0, 1)]


def main(quick: bool = False) -> None:
    sizes, each_open, rounds = (QUICK_SIZES, 1, 1) if quick else (SIZES, 10, 21)
    rows = []
    for name, (few, many) in measure(sizes, each_open, rounds).items():
        growth, medians = (
            ratios(many.times_ms, few.times_ms),
            [statistics.median(c.times_ms) for c in (few, many)],
        )
        verdict = target("1.5 times, 100 ms", statistics.median(growth) <= 1.5 and medians[1] < 100)
        read = f"{few.rows_read:,} and {many.rows_read:,}"
        rows.append([name, *(f"{ms:.1f}" for ms in medians), spread(growth), read, verdict])
    print(f"The median of {rounds} alternating rounds, with the lowest and the highest ratio.\n")
    table(["Work", *(f"{size:,} runs, ms" for size in sizes), "Ratio", "Rows read", "Target"], rows)
