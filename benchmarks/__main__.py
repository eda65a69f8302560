"""Measure Safepoint against its targets and its peers, and print the figures as Markdown."""

import argparse
import contextlib
import importlib.metadata
import multiprocessing
import os
import platform
import re
import sys
import time
from pathlib import Path

import psycopg

from benchmarks.servers import PostgreSQL, postgresql_programs
from benchmarks.stage import DATABASE_URL, run_part, unwind_on_signals

PARTS = {
    "latency": "One durable write",
    "guard": "The MCP guard",
    "cpu_time": "Where the time goes",
    "throughput": "Many agents",
    "checkpoints": "Large and late checkpoints",
    "premises": "Many premises",
    "conversation_storage": "A conversation's storage",
    "langgraph_storage": "The same conversation in LangGraph",
    "scale": "A million runs",
    "ledger": "A million effects",
    "lapsing": "Leases that lapse at once",
    "footprint": "An idle server",
    "memory_burst": "Memory under large requests",
    "import_time": "Importing the client",
    "local_files": "Local files",
    "crashes": "Crashes",
    "limits": "Racing for a limit",
    "outage": "An outage",
    "reconcile": "Reconciling",
    "deploy": "A deploy",
    "batches": "A batch",
}
PACKAGES = ("safepoint", "dbos", "langgraph", "langgraph-checkpoint-postgres", "temporalio", "psycopg")


def main() -> int:
    options = _options()
    unwind_on_signals()
    with contextlib.ExitStack() as stack:
        url = os.environ[DATABASE_URL] = options.database_url or stack.enter_context(PostgreSQL()).url
        print(f"{_hardware()}\n{_software(url)}\n", flush=True)
        if options.quick:
            print("This is the quick form: it shows that the parts run, and its figures mean little.\n")
        failed = [part for part in options.parts or PARTS if not _run_apart(part, options.quick)]
    if failed:
        print(
            f"These parts did not finish, or missed a target that they must meet: {', '.join(failed)}.",
            file=sys.stderr,
        )
    return 1 if failed else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="a tiny form, to see that it runs")
    parser.add_argument(
        "--database-url",
        metavar="URL",
        help="a PostgreSQL on which to create and drop scratch databases; by default one is started",
    )
    options = parser.parse_args()
    if unknown := [part for part in options.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    if options.database_url and not options.database_url.startswith("postgresql://"):
        parser.error("--database-url must start with postgresql://")
    if not options.database_url and not postgresql_programs():
        parser.error("PostgreSQL's `initdb` was not found: install it, or give --database-url")
    return options


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory_gb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory_gb:.0f} GB, "
        f"{platform.system()}, load {os.getloadavg()[0]:.1f} at the start."
    )


def _software(url: str) -> str:
    names = ("server_version", "fsync", "synchronous_commit", "shared_buffers")
    try:
        with psycopg.connect(url, connect_timeout=10) as connection:
            version, fsync, commit, buffers = (
                connection.execute(f"SHOW {name}").fetchall()[0][0] for name in names
            )
    except psycopg.Error as error:
        sys.exit(f"Cannot use that PostgreSQL: {error}")
    if "off" in (fsync, commit):
        sys.exit("That PostgreSQL has fsync or synchronous_commit off, so its writes are not durable.")
    try:
        packages = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    except importlib.metadata.PackageNotFoundError as missing:
        sys.exit(f"{missing.name} is not installed. Use `uv run --all-groups python -m benchmarks`.")
    return (
        f"PostgreSQL {version.split()[0]} with fsync on and {buffers} of shared buffers.\n"
        f"Python {platform.python_version()}, {packages}."
    )


def _run_apart(part: str, quick: bool) -> bool:
    """In its own process, so that no part inherits another's threads or Django settings, or its failure."""
    print(f"### {PARTS[part]}\n", flush=True)
    began = time.monotonic()
    process = multiprocessing.get_context("spawn").Process(target=run_part, args=(part, quick))
    process.start()
    try:
        process.join()
    finally:
        process.terminate()
        process.join()
    print(f"<!-- {part} took {time.monotonic() - began:.0f} s -->\n", file=sys.stderr, flush=True)
    return process.exitcode == 0


if __name__ == "__main__":
    sys.exit(main())
