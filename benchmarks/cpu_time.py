"""Where the CPU time of one write goes. Linux only."""

import ctypes
import os
import time

import psycopg

from benchmarks import stage
from benchmarks.contenders import dbos, ours
from benchmarks.latency import CHECKPOINT, DBOS, EFFECT, ON_A_RESOURCE, STEP, WRITES
from benchmarks.report import table


def cpu_ms(pids: list[int]) -> float:
    """From each process's own CPU clock, which still counts the threads that have ended."""
    return sum(time.clock_gettime(_clock_of(pid)) for pid in pids) * 1000


def _clock_of(pid: int) -> int:
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, f"Cannot read the CPU time of process {pid}.")
    return clock.value


def backends(url: str) -> list[int]:
    """They are this machine's processes only if PostgreSQL runs on it."""
    others = """SELECT pid FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    with psycopg.connect(url) as connection:
        return [pid for [pid] in connection.execute(others)]


def main(quick: bool = False) -> None:
    count, rounds = (10, 1) if quick else (500, 6)
    with (
        stage.server() as server,
        stage.database() as theirs,
        stage.process(dbos.connect, theirs) as peer,
        stage.process(ours.connect, server.url, server.token(agent="benchmark")) as client,
    ):
        names = [DBOS, STEP, CHECKPOINT, EFFECT, ON_A_RESOURCE]
        spent = {name: [0.0] * 3 for name in names}
        for name in stage.alternating(names, rounds):
            agent, url = (peer, theirs) if name == DBOS else (client, server.env["SAFEPOINT_DATABASE_URL"])
            write, texts = WRITES[name][1], stage.texts(count)
            agent.submit(write, texts[:20]).result()
            web = [] if name == DBOS else [process.pid for process in server.processes()]
            parties = [agent.submit(os.getpid).result()], web, backends(url)
            before = list(map(cpu_ms, parties))
            agent.submit(write, texts).result()
            for place, pids in enumerate(parties):
                spent[name][place] += (cpu_ms(pids) - before[place]) / (count * rounds)
    table(
        ["CPU ms a write", "Agent", "Server", "PostgreSQL", "In all"],
        ([name, *(f"{ms:.2f}" for ms in (*parts, sum(parts)))] for name, parts in spent.items()),
    )
