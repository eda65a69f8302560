"""Times LocalStore.save for states of 10 KB: python benchmarks/local_files.py [FOLDER]"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import safepoint

SAVES = 1000
STATES = {
    "10 messages of 1 KB": {"messages": [{"role": "user", "content": "word " * 194}] * 10},
    "100 messages of 100 bytes": {"messages": [{"role": "user", "content": "word " * 14}] * 100},
}


def milliseconds(store: safepoint.LocalStore, state: object) -> list[float]:
    times = []
    for _ in range(SAVES):
        start = time.perf_counter()
        store.save(state)
        times.append((time.perf_counter() - start) * 1000)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else ".") as folder:
        for name, state in STATES.items():
            for fsync in (False, True):
                times = milliseconds(safepoint.LocalStore(Path(folder, "state.json"), fsync=fsync), state)
                median, p99 = statistics.median(times), statistics.quantiles(times, n=100)[-1]
                size = len(json.dumps(state))
                print(f"{name} ({size:,} bytes), fsync={fsync}: median {median:.2f} ms, p99 {p99:.2f} ms")


if __name__ == "__main__":
    main()
