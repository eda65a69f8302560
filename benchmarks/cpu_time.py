"""Where the CPU time of a run or of one write goes. Linux only."""

import ctypes
import os
import time

import psycopg

from benchmarks import stage
from benchmarks.contenders import dbos, ours
from benchmarks.latency import CHECKPOINT, DBOS, EFFECT, ON_A_RESOURCE, RUN, STEP, WORK, WORKFLOW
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
        names = [WORKFLOW, RUN, DBOS, STEP, CHECKPOINT, EFFECT, ON_A_RESOURCE]
        spent = {name: [0.0] * 3 for name in names}
        for name in stage.alternating(names, rounds):
            is_ours = WORK[name].process != "dbos"
            agent, url = (client, server.env["SAFEPOINT_DATABASE_URL"]) if is_ours else (peer, theirs)
            write, texts = WORK[name].write, stage.texts(count // 10 if name in (RUN, WORKFLOW) else count)
            agent.submit(write, texts[:20]).result()
            web = [process.pid for process in server.processes()] if is_ours else []
            parties = [agent.submit(os.getpid).result()], web, backends(url)
            before = list(map(cpu_ms, parties))
            agent.submit(write, texts).result()
            for place, pids in enumerate(parties):
                spent[name][place] += (cpu_ms(pids) - before[place]) / (len(texts) * rounds)
    table(
        ["CPU ms for each", "Agent", "Server", "PostgreSQL", "In all"],
        ([name, *(f"{ms:.2f}" for ms in (*parts, sum(parts)))] for name, parts in spent.items()),
    )
