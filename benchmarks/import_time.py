"""How long `import safepoint` takes a new interpreter."""

import statistics
import subprocess
import sys

from benchmarks.report import spread, table, target
from tests.support.server import clean_env

_PROGRAM = "import time; began = time.perf_counter(); import safepoint; print(time.perf_counter() - began)"


def milliseconds() -> float:
    return float(subprocess.check_output([sys.executable, "-P", "-c", _PROGRAM], env=clean_env())) * 1000


def main(quick: bool = False) -> None:
    # The first writes the bytecode, as installing would have.
    _, *times = (milliseconds() for _ in range(2 if quick else 22))
    verdict = target("under 100 ms", statistics.median(times) < 100)
    table(
        ["In a new interpreter", "Median, ms", "Target"], [["`import safepoint`", spread(times, 0), verdict]]
    )
