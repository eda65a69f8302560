"""What a whole short run and one durable write of 1 KB cost an agent, beside the floor and the peers."""

import contextlib
import statistics
from collections.abc import Callable
from typing import NamedTuple

from benchmarks import stage
from benchmarks.contenders import bare, dbos, langgraph, ours
from benchmarks.limits import two_nodes
from benchmarks.report import ratios, spread, table, target

RUN, WORKFLOW = "Safepoint run", "DBOS workflow of four steps"
FLOOR, DBOS, LANGGRAPH = "Bare INSERT and commit", "DBOS step", "LangGraph PostgresSaver node"
STEP, CHECKPOINT, EFFECT = "Safepoint step", "Safepoint checkpoint", "Safepoint guarded effect"
ON_A_RESOURCE = f"{EFFECT}, on a premise's resource"
# A turn is sized by time, so that the whole takes about as long on any machine.
FEWEST_WRITES, MOST_WRITES = 5, 200


class Work(NamedTuple):
    """What is timed, in which process, and how many times its peer's time it may take."""

    process: str
    write: Callable[[list[str]], list[float]]
    peer: str = ""
    at_most: float | None = None


WORK = {
    RUN: Work("one node", ours.runs, WORKFLOW, 2.0),
    STEP: Work("one node", ours.steps, DBOS, 1.0),
    CHECKPOINT: Work("one node", ours.checkpoints, DBOS, 1.0),
    EFFECT: Work("one node", ours.effects, DBOS, 2.5),
    ON_A_RESOURCE: Work("one node", ours.effects_on_a_premise, DBOS),
    f"{RUN}, on two nodes": Work("two nodes", ours.runs, RUN, 1.3),
    f"{STEP}, on two nodes": Work("two nodes", ours.steps, STEP, 1.3),
    f"{EFFECT}, on two nodes": Work("two nodes", ours.effects, EFFECT, 1.3),
    f"{RUN}, async": Work("one node", ours.async_runs, RUN, 1.3),
    f"{STEP}, async": Work("one node", ours.async_steps, STEP, 1.3),
    f"{EFFECT}, async": Work("one node", ours.async_effects, EFFECT, 1.3),
    WORKFLOW: Work("dbos", dbos.workflows),
    DBOS: Work("dbos", dbos.steps, FLOOR),
    LANGGRAPH: Work("langgraph", langgraph.steps, DBOS),
    FLOOR: Work("bare", bare.steps),
}


def measure(rounds: int, turn_ms: float) -> dict[str, list[float]]:
    """Each round's median, in milliseconds."""
    medians: dict[str, list[float]] = {name: [] for name in WORK}
    with contextlib.ExitStack() as stack:
        server, other_url = stack.enter_context(two_nodes())
        token = server.token(agent="benchmark")
        connections = {
            "one node": (ours.connect, server.url, token),
            "two nodes": (ours.connect_in_turn, [server.url, other_url], token),
            "dbos": (dbos.connect, stack.enter_context(stage.database())),
            "langgraph": (langgraph.connect, stack.enter_context(stage.database())),
            "bare": (bare.connect, stack.enter_context(stage.database())),
        }
        processes = {name: stack.enter_context(stage.process(*how)) for name, how in connections.items()}
        for name in stage.alternating(list(WORK), 1 + rounds):
            work = WORK[name]
            count = min(MOST_WRITES, int(turn_ms / medians[name][-1])) if medians[name] else 0
            texts = stage.texts(max(count, FEWEST_WRITES))
            medians[name].append(
                statistics.median(processes[work.process].submit(work.write, texts).result())
            )
    # The first round opens connections and prepares statements.
    return {name: figures[1:] for name, figures in medians.items()}


def comparison(name: str, medians: dict[str, list[float]]) -> list[str]:
    work = WORK[name]
    if not work.peer:
        return ["", "", ""]
    over = ratios(medians[name], medians[work.peer])
    verdict = work.at_most and target(f"at most {work.at_most}", statistics.median(over) <= work.at_most)
    return [work.peer, spread(over), verdict or ""]


def main(quick: bool = False) -> None:
    rounds, turn_ms = (3, 50) if quick else (14, 300)
    medians = measure(rounds, turn_ms)
    print(f"The median of {rounds} rounds, with the lowest and the highest round.\n")
    table(
        ["Work", "Median, ms", "Beside", "Ratio", "Target"],
        ([name, spread(figures), *comparison(name, medians)] for name, figures in medians.items()),
    )
