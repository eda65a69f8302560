"""What a large checkpoint costs on either database, and one late in a long conversation."""

import statistics

import safepoint
from benchmarks import stage
from benchmarks.report import p99, ratios, spread, table, target

DATABASES = {"PostgreSQL": {}, "SQLite": {"SAFEPOINT_DATABASE_URL": "", "SAFEPOINT_BROKER_URL": ""}}
EARLY_TURN = 20
# A turn's cost is the median over so many turns on either side of it.
NEIGHBOURS = 10


def large(client: safepoint.Client, count: int) -> list[float]:
    with client.run("large") as run:
        # The first few prepare statements.
        return stage.timed(lambda _, text: run.checkpoint({"text": text}), stage.texts(10 + count, 10_000))[
            10:
        ]


def conversation(client: safepoint.Client, key: int, late_turn: int) -> list[float]:
    """The cost of the early turn, the late one, and a later one that also edits an old turn.

    Every turn adds 1 KB and is checkpointed.
    """
    messages = []

    def add(number: int, text: str) -> None:
        messages.append({"role": ("user", "assistant")[number % 2], "content": text})
        if number >= late_turn + NEIGHBOURS:
            messages[number // 2]["content"] += "!"
        run.checkpoint({"turn": number, "messages": messages})

    with client.run(key) as run:
        times = stage.timed(add, stage.texts(late_turn + 3 * NEIGHBOURS))
    turns = EARLY_TURN, late_turn, late_turn + 2 * NEIGHBOURS
    return [statistics.median(times[turn - NEIGHBOURS : turn + NEIGHBOURS]) for turn in turns]


def main(quick: bool = False) -> None:
    count, late_turn, rounds = (10, 30, 1) if quick else (1000, 2000, 3)
    sizes, turns = [], []
    for name, env in DATABASES.items():
        with (
            stage.server(**env) as server,
            safepoint.Client(server.url, server.token(agent="benchmark")) as client,
        ):
            times = large(client, count)
            costs = [conversation(client, number, late_turn) for number in range(rounds)]
        median, tail = statistics.median(times), p99(times)
        verdicts = target("under 5 ms", median < 5), target("p99 within 5 times", tail <= 5 * median)
        sizes.append([name, f"{median:.2f}", f"{tail:.2f}", "; ".join(verdicts)])
        early, late, edited = zip(*costs, strict=True)
        growth = ratios(late, early)
        verdict = target("at most 3", statistics.median(growth) <= 3)
        turns.append([name, *map(spread, (early, late, growth)), verdict, spread(edited)])
    table([f"{count:,} checkpoints of 10 KB", "Median, ms", "p99, ms", "Target"], sizes)
    heads = (
        f"Turn {EARLY_TURN}, ms",
        f"Turn {late_turn:,}, ms",
        "Ratio",
        "Target",
        "With an old turn edited, ms",
    )
    table(["A conversation", *heads], turns)
