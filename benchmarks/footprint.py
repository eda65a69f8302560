"""What an idle `safepoint up` costs, with its default settings, on a new SQLite database. Linux only."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import table, target
from tests.support.server import Server

DEFAULTS = dict.fromkeys(("SAFEPOINT_DATABASE_URL", "SAFEPOINT_BROKER_URL", "SAFEPOINT_SWEEP_SECONDS"), "")
# Past the first tick, so that the task worker has imported all that it will.
SETTLE_SECONDS = 7


class Footprint(NamedTuple):
    ready_seconds: float
    start_cpu_seconds: float
    idle_cores: float
    rss_mb: float
    pss_mb: float


def measure(idle_seconds: float = 20, settle_seconds: float = SETTLE_SECONDS) -> Footprint:
    server = Server(**DEFAULTS)
    try:
        began = time.monotonic()
        server.start()
        ready_seconds = time.monotonic() - began
        time.sleep(settle_seconds)
        pids = [process.pid for process in server.processes()]
        began, used = time.monotonic(), cpu_seconds(pids)
        time.sleep(idle_seconds)
        cores = (cpu_seconds(pids) - used) / (time.monotonic() - began)
        return Footprint(ready_seconds, used, cores, _megabytes(pids, "Rss"), _megabytes(pids, "Pss"))
    finally:
        server.close()


def cpu_seconds(pids: list[int]) -> float:
    """User and system time."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def _megabytes(pids: list[int], kind: str) -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:")) * 1024 / 1e6


def main(quick: bool = False) -> None:
    found = measure(1, 1) if quick else measure()
    table(
        ["`safepoint up`", "Result", "Target"],
        [
            ["Ready, on new data", f"{found.ready_seconds:.1f} s", target("5 s", found.ready_seconds <= 5)],
            ["CPU time to start", f"{found.start_cpu_seconds:.1f} s", ""],
            ["Idle, share of a core", f"{found.idle_cores:.1%}", target("under 2%", found.idle_cores < 0.02)],
            ["Idle, sum of RSS", f"{found.rss_mb:.0f} MB", target("under 250 MB", found.rss_mb < 250)],
            ["Idle, sum of PSS (shared pages counted once)", f"{found.pss_mb:.0f} MB", ""],
        ],
    )


if __name__ == "__main__":
    main()
