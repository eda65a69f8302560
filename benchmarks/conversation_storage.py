"""How much PostgreSQL grows for a conversation that is checkpointed at every turn, and what a claim costs."""

import base64
import json
import pydoc_data.topics
import random
import statistics
import time
from collections.abc import Callable

import psycopg

import safepoint
from benchmarks import stage
from benchmarks.report import table, target
from tests.support.server import Server

TURNS, TURN_BYTES, CONVERSATIONS = 200, 1000, 5
PROSE = " ".join(" ".join(pydoc_data.topics.topics.values()).split())
TEXTS: dict[str, Callable[[int], str]] = {
    "English prose": lambda turn: PROSE[turn * TURN_BYTES :][:TURN_BYTES],
    "random base64": lambda turn: base64.b64encode(random.randbytes(TURN_BYTES * 3 // 4)).decode(),
}


def stored_bytes(server: Server) -> int:
    """Every table, with its indexes and TOAST. Nothing is vacuumed."""
    with psycopg.connect(server.env["SAFEPOINT_DATABASE_URL"]) as database:
        [[size]] = database.execute("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables")
    return int(size)


def converse(client: safepoint.Client, key: str, text: Callable[[int], str]) -> int:
    messages = []
    with client.run(key) as run:
        for turn in range(TURNS):
            messages.append({"role": ("user", "assistant")[turn % 2], "content": text(turn)})
            run.checkpoint({"turn": turn, "messages": messages})
    return len(json.dumps(messages))


def read_milliseconds(server: Server, token: str, events: int) -> tuple[float, float]:
    """The median claim, and the median read of the state at a random event, after a restart."""
    _, claimed = server.api(token, "/runs/claim", {"key": str(events), "policy": {"max_resumes": 99}})
    run = f"/runs/{claimed['run']['id']}"
    for number in range(events):
        server.api(token, f"{run}/checkpoints", {"epoch": 1, "state": {"plan": PROSE[:2000], "at": number}})
    server.restart()
    claims, reads = [], []
    for epoch in range(1, 32):
        server.api(token, f"{run}/release", {"epoch": epoch})
        claims.append(timed(server, token, "/runs/claim", {"key": str(events)}))
        reads.append(timed(server, token, f"{run}/state?at={random.randrange(3, events)}", None))
    return statistics.median(claims), statistics.median(reads)


def timed(server: Server, token: str, path: str, body: dict[str, str] | None) -> float:
    began = time.perf_counter()
    status, answer = server.api(token, path, body)
    assert status == 200, answer
    return (time.perf_counter() - began) * 1000


def main(quick: bool = False) -> None:
    rows = []
    for name, text in TEXTS.items():
        with (
            stage.server() as server,
            safepoint.Client(server.url, server.token(agent="benchmark")) as client,
        ):
            ratios = []
            for number in range(2 if quick else CONVERSATIONS):
                before = stored_bytes(server)
                final = converse(client, str(number), text)
                ratios.append((stored_bytes(server) - before) / final)
        first, later = ratios[0], statistics.mean(ratios[1:])
        verdicts = target("first", first <= 1.5), target("later", later <= 1.5)
        rows.append([name, f"{first:.2f}", f"{later:.2f}", "; ".join(verdicts)])
    table(["Safepoint", "The first in a database", "Later ones, mean", "Target: at most 1.5"], rows)
    with stage.server() as server:
        token = server.token(agent="benchmark")
        reads = {
            events: read_milliseconds(server, token, events) for events in (100, 200 if quick else 10_000)
        }
    table(
        ["Events in the run", "Claim, ms", "State at an event, ms"],
        ([f"{events:,}", f"{claim:.1f}", f"{read:.1f}"] for events, (claim, read) in reads.items()),
    )
