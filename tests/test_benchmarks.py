"""The benchmark command in its quick form, so that it cannot rot. Nothing here looks at a time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.servers import postgresql_programs
from tests.support.server import clean_env

URL = os.environ.get("SAFEPOINT_TEST_DATABASE_URL")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (URL or postgresql_programs()), reason="Needs PostgreSQL."),
]


def quick(*parts):
    """The rows of every table that the parts print, by their first cell."""
    pytest.importorskip("dbos")
    command = [
        sys.executable,
        "-m",
        "benchmarks",
        "--quick",
        *parts,
        *([f"--database-url={URL}"] if URL else []),
    ]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], env=clean_env(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = (line[2:-2].split(" | ") for line in done.stdout.splitlines() if line.startswith("| "))
    return {name: cells for name, *cells in rows}


def test_the_command_compares_us_with_the_peers_and_judges_each_target():
    rows = quick("latency", "import_time", "local_files")

    assert {
        "Bare INSERT and commit",
        "DBOS step",
        "LangGraph PostgresSaver node",
        "10 messages of 1 KB",
    } < set(rows)
    works, ways = ("run", "step", "guarded effect"), ("", ", on two nodes", ", async")
    for name in ("`import safepoint`", *(f"Safepoint {work}{way}" for work in works for way in ways)):
        assert rows[name][-1].endswith((": met", ": **missed**"))


def test_no_page_or_idle_task_reads_its_way_through_the_finished_runs():
    rows = quick("scale")

    assert rows.pop("Work")[1] == "30,000 runs, ms"
    read = {name: int(cells[3].split()[-1].replace(",", "")) for name, cells in rows.items()}
    assert len(read) > 15
    assert {name: count for name, count in read.items() if not 0 < count < 15_000} == {}


def test_no_filter_of_the_effects_page_reads_its_way_through_the_ledger():
    rows = quick("ledger")

    assert rows.pop("Work")[1] == "30,000 effects, CPU ms"
    read = {name: int(cells[3].split()[-1].replace(",", "")) for name, cells in rows.items()}
    assert len(read) > 15
    assert {name: count for name, count in read.items() if not 0 < count < 10_000} == {}


@pytest.mark.thorough
def test_the_other_parts_run_and_the_crashes_are_counted_at_the_provider():
    storage = ("conversation_storage", "langgraph_storage")
    costs = ("cpu_time", "lapsing", "footprint", "memory_burst")
    rows = quick("guard", "throughput", "checkpoints", *storage, *costs, "crashes")

    once, held = "1 sent once, completed", "1 not sent, held for a person"
    assert rows["Safepoint, with a look-up"] == [once, once, held]
    assert rows["Safepoint, with none"] == [held, "1 sent once, held for a person", held]
    assert rows["LangGraph"] == [once, "1 **sent twice**, completed", "1 **sent the old total**, completed"]
