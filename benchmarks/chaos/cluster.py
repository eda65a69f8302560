"""The processes under test. Each is started again when it dies, as an orchestrator would."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from benchmarks.chaos.schedule import TRIAL_SECONDS, Fault, Target
from benchmarks.chaos.trigger import Scene
from benchmarks.servers import PostgreSQL, Redis, free_port

ROOT = Path(__file__).resolve().parents[2]
SAFEPOINT = (sys.executable, "-P", "-m", "safepoint")
AGENTS = 3
# The longest that a killed store stays away. Some outages are shorter than a lease, and some longer.
_AWAY_SECONDS = 6


class Process:
    def __init__(self, name: str, arguments: Sequence[str], env: dict[str, str], folder: Path) -> None:
        self.name, self.log = name, folder / f"{name}.log"
        self._arguments, self._env = arguments, env
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    def tend(self) -> bool:
        """Start it unless it is running. Return whether it had exited by itself."""
        with self._lock:
            if self._child and self._child.poll() is None:
                return False
            has_exited = self._child is not None
            with self.log.open("ab", buffering=0) as log:
                log.write(f"-- started at {time.strftime('%X')}\n".encode())
                self._child = subprocess.Popen(
                    [*SAFEPOINT, *self._arguments],
                    env=self._env,
                    cwd=ROOT,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            return has_exited

    def kill(self) -> bool:
        """SIGKILL it and its children. Return whether it was running."""
        with self._lock:
            child, self._child = self._child, None
            if child is None:
                return False
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            return child.wait() == -signal.SIGKILL


class Cluster:
    def __init__(self, folder: Path, database: PostgreSQL, broker: Redis) -> None:
        self.ports = {"node-1": free_port(), "node-2": free_port()}
        self.exits: Counter[str] = Counter()
        self._folder, self._database, self._broker = folder, database, broker
        ours = ("SAFEPOINT_", "DJANGO_", "PYTHONDONTWRITEBYTECODE")
        self._outside = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self._env = self._outside | {
            "SAFEPOINT_DATA_DIR": str(folder / "data"),
            "SAFEPOINT_DATABASE_URL": database.url,
            "SAFEPOINT_BROKER_URL": broker.url,
            "SAFEPOINT_SWEEP_SECONDS": "1",
            "SAFEPOINT_BREAKER_TRIAL_SECONDS": str(TRIAL_SECONDS),
        }
        self._processes: dict[Target, list[Process]] = {}
        self._returning: dict[PostgreSQL | Redis, threading.Timer] = {}
        self._closed = threading.Event()
        self._tender = threading.Thread(target=self._tend)

    def __enter__(self) -> Self:
        self._tender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._tender.join()
        for process in self._all():
            process.kill()
        for timer in self._returning.values():
            timer.cancel()
            timer.join()

    def command(self, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([*SAFEPOINT, *arguments], env=self._env, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"`safepoint {' '.join(arguments)}` failed:\n{done.stderr}")
        return done

    def start_servers(self) -> None:
        for name, port in self.ports.items():
            self._add(Target.NODE, name, ["web", "--port", str(port)], self._env)
        for number in (1, 2):
            self._add(Target.WORKER, f"worker-{number}", ["tasks"], self._env)
            self._add(Target.BEAT, f"beat-{number}", ["beat"], self._env)

    def start_agents(self, balancer_url: str, env: dict[str, str]) -> None:
        worker = ["worker", "benchmarks.chaos.agent", "--concurrency", "2"]
        for name in (f"agent-{number + 1}" for number in range(AGENTS)):
            own = {
                "CHAOS_AGENT": name,
                "SAFEPOINT_URL": f"{balancer_url}/{name}",
                "SAFEPOINT_SPOOL_DIR": str(self._folder / f"{name}-spool"),
            }
            self._add(Target.AGENT, name, worker, self._outside | env | own)

    def kill(self, fault: Fault, scene: Scene) -> None:
        match fault.target:
            case Target.REDIS:
                self._take_away(self._broker, self._broker.kill, fault)
            case Target.POSTGRESQL:
                self._take_away(self._database, self._database.kill, fault)
            case Target.POSTGRESQL_IMMEDIATE:
                self._take_away(self._database, self._database.crash, fault)
            case target:
                able = self._processes[target]
                able = [each for each in able if each.name in (scene.agent, scene.server)] or able
                victim = able[int(fault.chance * len(able))]
                while not victim.kill():
                    victim.tend()

    def await_stores(self) -> None:
        for timer in list(self._returning.values()):
            timer.join()

    def _take_away(self, store: PostgreSQL | Redis, end: Callable[[], None], fault: Fault) -> None:
        if returning := self._returning.get(store):
            returning.join()
        end()
        timer = self._returning[store] = threading.Timer(fault.chance**2 * _AWAY_SECONDS, store.start)
        timer.start()

    def _add(self, target: Target, name: str, arguments: list[str], env: dict[str, str]) -> None:
        # PostgreSQL then shows whose each connection is.
        process = Process(name, arguments, env | {"PGAPPNAME": name}, self._folder)
        self._processes.setdefault(target, []).append(process)

    def _all(self) -> list[Process]:
        return [process for group in list(self._processes.values()) for process in group]

    def _tend(self) -> None:
        while not self._closed.wait(0.1):
            self.exits.update(process.name for process in self._all() if process.tend())
