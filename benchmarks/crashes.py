"""What reaches the provider when a worker is killed at the worst moment, and another finishes its jobs."""

import contextlib
import multiprocessing
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing.process import BaseProcess

from benchmarks import stage
from benchmarks.contenders import dbos, langgraph, ours, temporal
from benchmarks.report import table
from benchmarks.shop import AFTER_SEND, BEFORE_SEND, EDITED_TOTAL, PLANNING, Shop
from tests.support.server import eventually

Work = Callable[[list[str]], None]
AIMS = {
    BEFORE_SEND: "Killed just before the send",
    AFTER_SEND: "Killed just after it",
    PLANNING: "Killed, and the order edited meanwhile",
}
PATIENCE_SECONDS = 180


def measure(work: Work, kills: int, jobs: int) -> dict[str, Counter[str]]:
    """Each kill cuts short `jobs` jobs at every aim."""
    outcomes: dict[str, Counter[str]] = {aim: Counter() for aim in AIMS}
    with Shop() as shop:
        for kill in range(kills):
            aims = {f"{aim}-{kill}-{job}": aim for aim in AIMS for job in range(jobs)}
            _crash_and_recover(shop, work, aims)
            for order_id, aim in aims.items():
                outcomes[aim][f"{_sends(shop, order_id)}, {shop.endings[order_id]}"] += 1
    return outcomes


def _crash_and_recover(shop: Shop, work: Work, aims: dict[str, str]) -> None:
    urls = [f"{shop.url}/{order_id}" for order_id in aims]
    shop.aims.update(aims)
    with _worker(work, urls) as victim:
        eventually(lambda: shop.waiting >= aims.keys() or not victim.is_alive(), PATIENCE_SECONDS)
        assert victim.is_alive(), "The worker ended before it could be killed."
    shop.stand_down()
    shop.totals.update({order_id: EDITED_TOTAL for order_id, aim in aims.items() if aim == PLANNING})
    with _worker(work, urls) as successor:
        successor.join(PATIENCE_SECONDS)
    assert shop.endings.keys() >= aims.keys(), "The second worker did not finish every job."


@contextlib.contextmanager
def _worker(work: Work, urls: list[str]) -> Iterator[BaseProcess]:
    """Leaving the block sends SIGKILL."""
    process = multiprocessing.get_context("spawn").Process(target=work, args=[urls])
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _sends(shop: Shop, order_id: str) -> str:
    sent = shop.refunds[order_id]
    if any(cents != shop.totals[order_id] for cents in sent):
        return "**sent the old total**"
    return {0: "not sent", 1: "sent once", 2: "**sent twice**"}.get(len(sent), f"**sent {len(sent)} times**")


def _contenders(stack: contextlib.ExitStack) -> dict[str, Work]:
    server = stack.enter_context(stage.server())
    guarded = partial(ours.refunds, server.url, server.token(agent="benchmark"))
    contenders: dict[str, Work] = {
        "Safepoint, with a look-up": partial(guarded, True),
        "Safepoint, with none": partial(guarded, False),
        "DBOS": partial(dbos.refunds, stack.enter_context(stage.database())),
        "LangGraph": partial(langgraph.refunds, stack.enter_context(stage.database())),
    }
    if shutil.which("temporal"):
        print(subprocess.check_output(["temporal", "--version"], text=True).strip().capitalize() + ".")
        address = stack.enter_context(temporal.server())
        contenders["Temporal"] = partial(temporal.refunds, address, 0)
        contenders["Temporal, one attempt"] = partial(temporal.refunds, address, 1)
    else:
        print("Temporal is left out, because its `temporal` command is not on PATH.")
    return contenders


def main(quick: bool = False) -> None:
    kills, jobs = (1, 1) if quick else (5, 2)
    with contextlib.ExitStack() as stack:
        contenders = _contenders(stack)
        # Most of a trial is waiting for a lease or a timeout.
        with ThreadPoolExecutor(len(contenders)) as pool:
            results = list(pool.map(partial(measure, kills=kills, jobs=jobs), contenders.values()))
    print(
        f"{kills * jobs} jobs a cell, cut short by {kills} SIGKILLs and counted at the provider.\n"
        "The kills are aimed, and at-least-once is the documented design of the other systems.\n"
    )
    table(
        ["System", *AIMS.values()],
        (
            [
                name,
                *("; ".join(f"{count} {what}" for what, count in seen.items()) for seen in outcomes.values()),
            ]
            for name, outcomes in zip(contenders, results, strict=True)
        ),
    )
