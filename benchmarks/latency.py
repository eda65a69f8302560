"""What one durable write of 1 KB costs an agent, beside the floor and the peers."""

import contextlib
import statistics

from benchmarks import stage
from benchmarks.contenders import bare, dbos, langgraph, ours
from benchmarks.report import ratios, spread, table, target

FLOOR, DBOS, LANGGRAPH = "Bare INSERT and commit", "DBOS step", "LangGraph PostgresSaver node"
STEP, CHECKPOINT, EFFECT = "Safepoint step", "Safepoint checkpoint", "Safepoint guarded effect"
ON_A_RESOURCE = f"{EFFECT}, on a premise's resource"
# A turn is sized by time, so that the whole takes about as long on any machine.
FEWEST_WRITES, MOST_WRITES = 10, 200
WRITES = {
    FLOOR: (bare, bare.steps),
    DBOS: (dbos, dbos.steps),
    LANGGRAPH: (langgraph, langgraph.steps),
    STEP: (ours, ours.steps),
    CHECKPOINT: (ours, ours.checkpoints),
    EFFECT: (ours, ours.effects),
    ON_A_RESOURCE: (ours, ours.effects_on_a_premise),
    "Safepoint run, started and completed": (ours, ours.runs),
}


def measure(rounds: int, turn_ms: float) -> dict[str, list[float]]:
    """Each round's median, in milliseconds. A round is one new run, workflow or thread."""
    medians: dict[str, list[float]] = {name: [] for name in WRITES}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(stage.server())
        addresses = {peer: [stack.enter_context(stage.database())] for peer in (bare, dbos, langgraph)}
        addresses[ours] = [server.url, server.token(agent="benchmark")]
        process = {
            system: stack.enter_context(stage.process(system.connect, *address))
            for system, address in addresses.items()
        }
        for name in stage.alternating(list(WRITES), 1 + rounds):
            system, write = WRITES[name]
            count = min(MOST_WRITES, int(turn_ms / medians[name][-1])) if medians[name] else 0
            times = process[system].submit(write, stage.texts(max(count, FEWEST_WRITES))).result()
            medians[name].append(statistics.median(times))
    # The first round opens connections and prepares statements.
    return {name: figures[1:] for name, figures in medians.items()}


def verdict(name: str, medians: dict[str, list[float]]) -> str:
    def over(peer: str) -> float:
        return statistics.median(ratios(medians[name], medians[peer]))

    if name in (STEP, CHECKPOINT):
        against_dbos = target("at most 1.0 times DBOS", over(DBOS) <= 1)
        return f"{against_dbos}; {target('below LangGraph', over(LANGGRAPH) < 1)}"
    return target("at most 2.0 times DBOS", over(DBOS) <= 2) if name == EFFECT else ""


def main(quick: bool = False) -> None:
    rounds, turn_ms = (3, 50) if quick else (14, 300)
    medians = measure(rounds, turn_ms)
    print(f"The median of {rounds} rounds, with the lowest and the highest round.\n")
    table(
        ["1 KB write", "Median, ms", "Over floor", "Over DBOS", "Over LangGraph", "Target"],
        (
            [
                name,
                spread(figures),
                *(
                    "1" if base == name else spread(ratios(figures, medians[base]))
                    for base in (FLOOR, DBOS, LANGGRAPH)
                ),
                verdict(name, medians),
            ]
            for name, figures in medians.items()
        ),
    )
