"""Steps and whole runs a second from eight agents at once, each a process of its own."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks import stage
from benchmarks.contenders import dbos, ours
from benchmarks.latency import DBOS, RUN, STEP, WORK, WORKFLOW
from benchmarks.limits import two_nodes
from benchmarks.report import ratios, spread, table, target

PEERS = {
    DBOS: DBOS,
    STEP: DBOS,
    f"{STEP}, on two nodes": DBOS,
    WORKFLOW: WORKFLOW,
    RUN: WORKFLOW,
    f"{RUN}, on two nodes": WORKFLOW,
}
# A turn is sized by time, so that the whole takes about as long on any machine.
FEWEST, MOST = 3, 500


def measure(agents: int, rounds: int, turn_seconds: float) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {name: [] for name in PEERS}
    with contextlib.ExitStack() as stack:
        server, other_url = stack.enter_context(two_nodes())
        token = server.token(agent="benchmark")
        connections: dict[str, tuple[Any, ...]] = {
            "one node": (ours.connect, server.url, token),
            "two nodes": (ours.connect_in_turn, [server.url, other_url], token),
            "dbos": (dbos.connect, stack.enter_context(stage.database())),
        }
        fleets = {
            name: [stack.enter_context(stage.process(*how)) for _ in range(agents)]
            for name, how in connections.items()
        }
        # The first alone, because DBOS creates its tables as it starts.
        _rate(fleets["dbos"][:1], dbos.steps, 1)
        for name in PEERS:
            _rate(fleets[WORK[name].process], WORK[name].write, 1)
        for name in stage.alternating(list(PEERS), 1 + rounds):
            count = min(MOST, int(rates[name][-1] * turn_seconds / agents)) if rates[name] else 0
            rates[name].append(_rate(fleets[WORK[name].process], WORK[name].write, max(count, FEWEST)))
    return {name: figures[1:] for name, figures in rates.items()}


def _rate(fleet: list[ProcessPoolExecutor], work: Callable[[list[str]], object], count: int) -> float:
    """From the first start to the last finish, with each run's or workflow's own start and end."""
    texts = [stage.texts(count) for _ in fleet]
    began = time.perf_counter()
    for working in [agent.submit(work, own) for agent, own in zip(fleet, texts, strict=True)]:
        working.result()
    return len(fleet) * count / (time.perf_counter() - began)


def comparison(name: str, rates: dict[str, list[float]]) -> list[str]:
    if PEERS[name] == name:
        return ["1", ""]
    over = ratios(rates[name], rates[PEERS[name]])
    return [spread(over), target("at least DBOS's", statistics.median(over) >= 1) if name == STEP else ""]


def main(quick: bool = False) -> None:
    agents, rounds, turn_seconds = (2, 1, 0.1) if quick else (8, 7, 1.2)
    rates = measure(agents, rounds, turn_seconds)
    print(f"The median of {rounds} rounds, with the lowest and the highest round.\n")
    table(
        [f"{agents} agents", "A second", "Over DBOS", "Target"],
        ([name, spread(figures, 0), *comparison(name, rates)] for name, figures in rates.items()),
    )
