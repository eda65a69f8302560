"""Times LocalStore.save for states of 10 KB, in the working directory."""

import statistics
import tempfile
from pathlib import Path

import safepoint
from benchmarks.report import p99, table
from benchmarks.stage import timed

STATES = {
    "10 messages of 1 KB": {"messages": [{"role": "user", "content": "word " * 194}] * 10},
    "100 messages of 100 bytes": {"messages": [{"role": "user", "content": "word " * 14}] * 100},
}


def milliseconds(store: safepoint.LocalStore, states: list[object]) -> list[float]:
    return timed(lambda _, state: store.save(state), states)


def main(quick: bool = False) -> None:
    saves, rows = 10 if quick else 1000, []
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for name, state in STATES.items():
            for fsync in (False, True):
                store = safepoint.LocalStore(Path(folder, "state.json"), fsync=fsync)
                times = milliseconds(store, [state] * saves)
                rows.append(
                    [name, "on" if fsync else "off", f"{statistics.median(times):.2f}", f"{p99(times):.2f}"]
                )
    table([f"{saves:,} saves of 10 KB", "fsync", "Median, ms", "p99, ms"], rows)
