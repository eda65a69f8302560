"""`safepoint worker MODULE`: loads the agent's code and polls until it is told to stop."""

import argparse
import importlib
import logging
import math
import os
import queue
import signal
import sys
import traceback
from pathlib import Path

from safepoint import _registry, _shutdown
from safepoint._client import Client, default_client
from safepoint._drivers import in_thread
from safepoint._errors import SafepointError, UsageError, error_text
from safepoint._undo import ENTRY_PREFIX
from safepoint._worker import Worker

log = logging.getLogger("safepoint")


def main(argv: list[str]) -> int:
    options = _parser().parse_args(argv)
    try:
        for module in options.modules:
            _load(module)
        if not (_registry.agents or _registry.effects or _registry.premises):
            raise UsageError(f"No agent, effect or premise is declared by {', '.join(options.modules)}.")
        # After the import, so that the module's own logging set-up wins.
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        log.setLevel(log.level or logging.INFO)
        _serve(_entries_by_client(), options.concurrency, options.poll_seconds)
    except SafepointError as error:
        print(f"safepoint worker: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="safepoint worker",
        description="Answer checks and restart ready runs. Reads SAFEPOINT_URL and SAFEPOINT_TOKEN.",
    )
    add = parser.add_argument
    add("modules", metavar="MODULE", nargs="+", help="a module, or a .py file, with the agent's code")
    add("--concurrency", metavar="N", type=_count, default=4, help="runs at once (default 4)")
    add("--poll-seconds", metavar="S", type=_seconds, default=1.0, help="pause between polls (default 1)")
    return parser


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 3600:
        raise argparse.ArgumentTypeError("must be a number of seconds, above 0 and at most 3600")
    return seconds


def _load(module: str) -> None:
    name, folders = module, [os.getcwd()]
    if module.endswith(".py"):
        path = Path(module).resolve()
        if not path.is_file():
            raise UsageError(f"There is no file {module}.")
        name = path.stem
        folders.insert(0, str(path.parent))
    sys.path[:0] = folders
    try:
        importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module {name!r}, installed or in {os.getcwd()}.") from None
        raise UsageError(f"Importing {module} failed{_place(error)}. {error_text(error)}") from None


def _place(error: Exception) -> str:
    """The last line of the user's own code that the error passed through."""
    ours = (str(Path(__file__).parent), str(Path(importlib.__file__).parent), "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]
    return f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""


def _entries_by_client() -> dict[Client, list[str]]:
    entries: dict[Client, list[str]] = {}
    undos = [name for name in _registry.agents if name.startswith(ENTRY_PREFIX)]
    for name, agent in _registry.agents.items():
        if name not in undos:
            entries.setdefault(agent.client or default_client(), list(undos)).append(name)
    return entries or {default_client(): undos}


def _serve(entries: dict[Client, list[str]], concurrency: int, poll_seconds: float) -> None:
    # A SimpleQueue is the one thing that a signal handler can safely write to.
    stops: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    wakes: queue.SimpleQueue[None] = queue.SimpleQueue()
    worker = Worker(entries, concurrency, wake=lambda: wakes.put(None))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stops.put(None))

    def poll_forever() -> None:
        while not worker.stopping:
            worker.poll()
            try:
                wakes.get(timeout=poll_seconds)
            except queue.Empty:
                continue

    for client, names in entries.items():
        log.info("Working for %s; restarting %s.", client.url, ", ".join(names) or "no runs")
    in_thread(poll_forever).add_done_callback(lambda polling: stops.put(polling.exception()))
    failure = stops.get()
    worker.stopping = True
    _shutdown.stop_all("The worker was stopped.")
    if failure:
        raise failure
    log.info("Stopped.")
