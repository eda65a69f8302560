"""A real `safepoint up` on scratch data and a free port."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import psycopg
import urllib3

from tests.support import template

SAFEPOINT = (sys.executable, "-P", "-m", "safepoint")
T = TypeVar("T")


def eventually(look: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value that `look` returns."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"Still {seen!r} after {seconds} seconds."
        time.sleep(0.05)
    return seen


def clean_env() -> dict[str, str]:
    """This process's environment, without the test run's own settings."""
    # Without cached bytecode, each of the many processes that tests start takes several times as long.
    ours = ("SAFEPOINT_", "DJANGO_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


class Process(NamedTuple):
    pid: int
    parent: int
    command: str


class Server:
    """Use as `with Server() as server:`. Keywords are extra environment variables.

    `env` suits commands and agents alike, once SAFEPOINT_TOKEN is added. A restart keeps the port.
    """

    def __init__(self, **env: str) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="safepoint-server-"))
        self.data_dir = self.folder / "data"
        self.env = {**clean_env(), "SAFEPOINT_DATA_DIR": str(self.data_dir), "SAFEPOINT_SWEEP_SECONDS": "0.5"}
        self.program: tuple[str, ...] = SAFEPOINT
        self.port = 0
        self.url = ""
        self.sign_in_link = ""
        self.process: subprocess.Popen[bytes] | None = None
        self._log = self.folder / "server.log"
        self._log.touch()
        self._database = f"safepoint_{uuid.uuid4().hex}"
        if url := _on_postgresql(f"CREATE DATABASE {self._database}"):
            self.env["SAFEPOINT_DATABASE_URL"] = template.database_url(url, self._database)
        if url := os.environ.get("SAFEPOINT_TEST_BROKER_URL"):
            # Each database has a queue of its own.
            self.env["SAFEPOINT_BROKER_URL"] = url
        self.env.update(env)

    def __enter__(self) -> Self:
        try:
            self._skip_migrating()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _skip_migrating(self) -> None:
        """`start` alone still begins with nothing, as a user's first start does."""
        url, own = os.environ.get("SAFEPOINT_TEST_DATABASE_URL"), self.env.get("SAFEPOINT_DATABASE_URL")
        if url and own == template.database_url(url, self._database):
            template.fill_postgresql(url, self._database, self.env)
        elif not own and self.env["SAFEPOINT_DATA_DIR"] == str(self.data_dir):
            template.fill_sqlite(self.data_dir, self.env)

    @property
    def output(self) -> str:
        """All that the server has printed, across restarts."""
        return self._log.read_text(errors="replace")

    def start(self, *command: str) -> None:
        earlier = len(self.output)
        with self._log.open("ab") as log:
            process = self.process = subprocess.Popen(
                [*self.program, *(command or ["up"]), "--port", str(self.port)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def announcement() -> re.Match[str] | None:
            assert process.poll() is None, self.output
            return re.search(r"running at (\S+:(\d+))\n.*?(\S+/sign-in/\S+)\n", self.output[earlier:], re.S)

        self.url, port, self.sign_in_link = eventually(announcement, 120).groups()
        self.port = int(port)
        self.env.setdefault("SAFEPOINT_URL", self.url)

    def processes(self) -> list[Process]:
        """The living members of the server's process group."""
        assert self.process is not None
        listing = subprocess.check_output(["ps", "-ww", "-eo", "pgid=,stat=,pid=,ppid=,args="], text=True)
        rows = (line.split(maxsplit=4) for line in listing.splitlines())
        return [
            Process(int(pid), int(parent), command)
            for group, state, pid, parent, command in rows
            if int(group) == self.process.pid and not state.startswith("Z")
        ]

    def stop(self) -> int:
        """SIGTERM. Returns the exit status."""
        assert self.process is not None
        self.process.terminate()
        return self.process.wait(30)

    def kill(self) -> None:
        """SIGKILL every process of the server at once."""
        if self.process is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None

    def restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        self.kill()
        _on_postgresql(f"DROP DATABASE IF EXISTS {self._database} WITH (FORCE)")
        shutil.rmtree(self.folder, ignore_errors=True)

    def command(self, *arguments: str, check: bool = True, **env: str) -> subprocess.CompletedProcess[str]:
        """Run `safepoint ARGUMENTS` against this server's data."""
        done = subprocess.run(
            [*self.program, *arguments],
            env={**self.env, **env},
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert not (check and done.returncode), done.stderr
        return done

    def token(
        self,
        *,
        agent: str | None = None,
        operator: str | None = None,
        project: str | None = None,
        role: str | None = None,
    ) -> str:
        options = {"agent": agent, "operator": operator, "project": project, "role": role}
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return self.command("token", "create", *given).stdout.strip()

    def api(self, token: str, path: str, body: dict[str, Any] | None = None) -> tuple[int, Any]:
        """GET a path under /api/v1, or POST `body` to it. Returns the status and the decoded answer."""
        with urllib3.PoolManager(retries=False, timeout=30) as http:
            answer = http.request(
                "GET" if body is None else "POST",
                f"{self.url}/api/v1{path}",
                json=body,
                headers={"Authorization": f"Bearer {token}", "Connection": "close"},
            )
        return answer.status, answer.json()


def _on_postgresql(statement: str) -> str | None:
    if url := os.environ.get("SAFEPOINT_TEST_DATABASE_URL"):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(statement)
    return url
