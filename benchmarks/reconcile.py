"""With the breaker off, an outage leaves a doubt in every run. The bank's export clears them."""

import re
import time
import uuid
from collections.abc import Callable

from benchmarks import stage
from benchmarks.refunding.scene import AGENT, Scene, scene
from benchmarks.report import Row, judge

SETTLE_SECONDS = 1
MOST_PRESSES, MOST_SECONDS = 6, 60
# Refunds that are answered on one side of the outage.
ORDINARY = 5


def _spoil_keys(lines: list[str], spoil: Callable[[str], str], every: int = 1) -> list[str]:
    """The key is the last cell. With `every` above 1, the ordinary refunds keep theirs."""
    chosen = range(1, len(lines)) if every == 1 else range(1 + ORDINARY, len(lines), every)
    return [
        re.sub(r"[^,]+$", lambda key: spoil(key[0]), line) if number in chosen else line
        for number, line in enumerate(lines)
    ]


# Those that may settle some effects come last, so that the others meet every doubt.
BAD_FILES: dict[str, Callable[[list[str]], list[str]]] = {
    "Another account's export": lambda lines: _spoil_keys(lines, lambda _: str(uuid.uuid4())),
    "The header alone": lambda lines: lines[:1],
    "A sign-in page": lambda _: ["<!doctype html>", "<html><body>Please sign in.</body></html>"],
    "Cut inside a row": lambda lines: [*lines[: len(lines) // 2], lines[len(lines) // 2][:12]],
    "Every key cut short": lambda lines: _spoil_keys(lines, lambda key: key[:18]),
    "Only the rows from before the outage": lambda lines: lines[: 1 + ORDINARY],
    "Only the first third": lambda lines: lines[: len(lines) // 3],
    "Only the last row missing": lambda lines: lines[:-1],
    "Only the last third": lambda lines: [lines[0], *lines[-len(lines) // 3 :]],
    "Some keys turned into 1.23E+19": lambda lines: _spoil_keys(lines, lambda _: "1.23E+19", every=2),
}


def make_doubts(here: Scene, count: int, *, after: int) -> list[str]:
    """Returns every order, with the ordinary ones."""
    here.ask("/profiles", {"agent": AGENT, "breaker": 0})
    here.start_worker("--concurrency=10")
    orders = here.start_runs("before", ORDINARY)
    here.wait_for_runs()
    here.bank.go_down()
    orders += here.start_runs("during", count)
    here.wait_for_runs()
    here.bank.come_back()
    # Neither an export nor an answered call proves anything of a send that could still arrive.
    time.sleep(SETTLE_SECONDS + 1)
    orders += here.start_runs("after", after)
    here.wait_for_runs()
    return orders


def whole_file(count: int) -> list[Row]:
    with scene(stage.server(), settle_seconds=SETTLE_SECONDS) as here:
        orders = make_doubts(here, count, after=ORDINARY)
        doubts = len(here.listed("/effects?state=unknown"))
        export, began = here.bank.export().encode(), time.monotonic()
        said = here.console.reconcile(export, here.bank.opened_at)
        pressed = time.monotonic() - began
        here.wait(lambda: not here.ask("/effects?state=unknown&limit=1")["results"])
        cleared = time.monotonic() - began
        here.wait_for_runs("held")
        finished = time.monotonic() - began
        presses, paid = here.console.presses, here.bank.paid()
        return [
            Row.exactly("Doubts", doubts, count),
            Row("The export", said),
            Row("Presses, from the queue", presses, f"at most {MOST_PRESSES}", presses <= MOST_PRESSES),
            Row("Until the last press is answered, s", f"{pressed:.1f}"),
            Row(
                "Until no doubt is left, s",
                f"{cleared:.1f}",
                f"at most {MOST_SECONDS}",
                cleared <= MOST_SECONDS,
            ),
            Row("Until every run has finished, s", f"{finished:.1f}"),
            Row.exactly("Runs completed", here.statuses()["completed"], len(orders)),
            Row.exactly("Paid exactly once", sum(paid[order] == 1 for order in orders), len(orders)),
        ]


def bad_files(count: int) -> list[Row]:
    """Each is applied if the console offers that, with a period that claims the whole outage."""
    rows = []
    with scene(stage.server(), settle_seconds=SETTLE_SECONDS) as here:
        # With no answered call after them, a file that is cut short lacks nothing that we know of.
        orders, bank = make_doubts(here, count, after=0), here.bank
        lines = bank.export().splitlines()
        for name, spoil in BAD_FILES.items():
            calls = bank.calls
            said = here.console.reconcile("\r\n".join(spoil(lines)).encode(), bank.opened_at)
            if said.startswith("Applied"):
                here.wait(lambda: not here.console.is_job_pending())
            here.wait_for_runs()
            sends = bank.calls - calls
            rows.append(Row(name, f"{said}. Sends: {sends}", "no send", not sends))
        here.console.reconcile(bank.export().encode(), bank.opened_at, len(bank.refunds))
        here.wait_for_runs("held")
        paid = bank.paid()
    once = sum(paid[order] == 1 for order in orders)
    return [*rows, Row.exactly("Then the whole file: paid exactly once", once, len(orders))]


def main(quick: bool = False) -> None:
    count, few = (20, 20) if quick else (1000, 100)
    judge({"The whole export": whole_file(count), f"A bad file, for {few} doubts": bad_files(few)})
