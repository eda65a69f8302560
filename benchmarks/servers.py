"""A PostgreSQL and a Redis of one's own, on scratch data and a free loopback port.

    with PostgreSQL() as database, Redis() as broker:
        env = {"SAFEPOINT_DATABASE_URL": database.url, "SAFEPOINT_BROKER_URL": broker.url}

Either can be stopped and started again, and keeps its port and its data.
"""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Self

import psycopg

START_SECONDS = 120


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def postgresql_programs() -> Path | None:
    """The folder that holds `initdb`. Debian keeps it off PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in installed), key=lambda path: float(path.parent.name), default=None)


def installed() -> bool:
    return bool(postgresql_programs() and shutil.which("redis-server"))


class _Server(ABC):
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"safepoint-{type(self).__name__.lower()}-"))
        self.port = free_port()
        self.log = self.folder / "log"
        self.process: subprocess.Popen[bytes] | None = None
        self._identity: dict[str, Any] = {}

    def __enter__(self) -> Self:
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Returns once the server answers."""
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # Ctrl-C then reaches only the caller, which stops things in order.
                start_new_session=True,
                **self._identity,
            )
        deadline = time.monotonic() + START_SECONDS
        while not self._answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.02)

    def kill(self) -> None:
        """SIGKILL."""
        self._end(signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _end(self, how: signal.Signals) -> None:
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def _command(self) -> list[str]: ...

    @abstractmethod
    def _answers(self) -> bool: ...


class PostgreSQL(_Server):
    """Keywords are server settings, such as `shared_buffers="256MB"`. Unless one says so, fsync is on."""

    def __init__(self, **settings: str) -> None:
        programs = postgresql_programs()
        if programs is None:
            raise RuntimeError("PostgreSQL is not installed: `initdb` was not found.")
        super().__init__()
        self.programs = programs
        self.url = f"postgresql://safepoint@127.0.0.1:{self.port}/postgres"
        self._settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}

    def stop(self) -> None:
        """An orderly shutdown."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """What `pg_ctl stop -m immediate` does: no checkpoint, and recovery at the next start."""
        self._end(signal.SIGQUIT)

    def kill(self) -> None:
        """SIGKILL the postmaster and every process of its own."""
        if self.process is None or self.process.poll() is not None:
            return
        # Each child leads a session, so there is no group to signal. A stopped postmaster forks no more.
        self.process.send_signal(signal.SIGSTOP)
        for pid in _living(parent=self.process.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        # PostgreSQL refuses to start while one of them still holds the shared memory.
        while _living(parent=self.process.pid):
            time.sleep(0.01)
        super().kill()

    def close(self) -> None:
        # Unlike SIGKILL, this frees the shared memory.
        self.crash()
        super().close()

    def _prepare(self) -> None:
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        options = ["-D", "data", "-U", "safepoint", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [self.programs / "initdb", *options],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self._identity,
        )

    def _command(self) -> list[str]:
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        return [str(self.programs / "postgres"), "-D", "data", "-p", str(self.port), *settings]

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url, connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis(_Server):
    """It saves nothing, so a restart loses every message."""

    def __init__(self) -> None:
        if not shutil.which("redis-server"):
            raise RuntimeError("Redis is not installed: `redis-server` was not found.")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def _prepare(self) -> None:
        pass

    def _command(self) -> list[str]:
        return ["redis-server", "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]

    def _answers(self) -> bool:
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(16).startswith(b"+PONG")
        except OSError:
            return False


def _living(*, parent: int) -> list[int]:
    listing = subprocess.check_output(["ps", "-eo", "pid=,ppid=,stat="], text=True)
    rows = (line.split() for line in listing.splitlines())
    return [int(pid) for pid, ppid, state in rows if int(ppid) == parent and not state.startswith("Z")]
