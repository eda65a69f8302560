"""Steps a second from eight agents at once, each a process of its own."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from benchmarks import stage
from benchmarks.contenders import dbos, ours
from benchmarks.report import ratios, spread, table, target

SYSTEMS = {"DBOS": dbos, "Safepoint": ours}
# A turn is sized by time, so that the whole takes about as long on any machine.
FEWEST_STEPS, MOST_STEPS = 10, 500


def measure(agents: int, rounds: int, turn_seconds: float) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {name: [] for name in SYSTEMS}
    with contextlib.ExitStack() as stack:
        server, fleets = stack.enter_context(stage.server()), {}
        addresses = {
            dbos: [stack.enter_context(stage.database())],
            ours: [server.url, server.token(agent="benchmark")],
        }
        for name, system in SYSTEMS.items():
            fleets[name] = [
                stack.enter_context(stage.process(system.connect, *addresses[system])) for _ in range(agents)
            ]
            # The first alone, because DBOS creates its tables as it starts.
            _rate(fleets[name][:1], system.steps, 1)
            _rate(fleets[name], system.steps, 1)
        for name in stage.alternating(list(SYSTEMS), 1 + rounds):
            steps = min(MOST_STEPS, int(rates[name][-1] * turn_seconds / agents)) if rates[name] else 0
            rates[name].append(_rate(fleets[name], SYSTEMS[name].steps, max(steps, FEWEST_STEPS)))
    return {name: figures[1:] for name, figures in rates.items()}


def _rate(fleet: list[ProcessPoolExecutor], work: Callable[[list[str]], object], steps: int) -> float:
    """From the first start to the last finish, with each run's or workflow's own start and end."""
    texts = [stage.texts(steps) for _ in fleet]
    began = time.perf_counter()
    for working in [agent.submit(work, own) for agent, own in zip(fleet, texts, strict=True)]:
        working.result()
    return len(fleet) * steps / (time.perf_counter() - began)


def main(quick: bool = False) -> None:
    agents, rounds, turn_seconds = (2, 1, 0.1) if quick else (8, 7, 1.5)
    rates = measure(agents, rounds, turn_seconds)
    over = ratios(rates["Safepoint"], rates["DBOS"])
    print(f"The median of {rounds} rounds, with the lowest and the highest round.\n")
    table(
        [f"{agents} agents", "1 KB steps a second", "Over DBOS", "Target"],
        [
            ["DBOS", spread(rates["DBOS"], 0), "1", ""],
            [
                "Safepoint",
                spread(rates["Safepoint"], 0),
                spread(over),
                target("at least DBOS's", statistics.median(over) >= 1),
            ],
        ],
    )
