import contextlib
import os
import shutil
import signal
import subprocess
import sys
import uuid
from functools import partial
from pathlib import Path

import pytest

from tests.client.desk import Desk
from tests.client.fixtures import token_of
from tests.support.mcp_servers import official
from tests.support.server import SAFEPOINT, eventually

HERE = Path(__file__).parent


def text_of(result):
    return "\n".join(block.text for block in result.content)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(state) and not state.startswith("Z")


class Host:
    """The official client, for tests that are not async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def ask(self, method, *arguments, **options):
        return self.portal.call(partial(getattr(self.client, method), *arguments, **options))

    def begin(self, tool, **arguments):
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, **arguments):
        result = self.begin(tool, **arguments).result(60)
        assert not result.is_error, text_of(result)
        return text_of(result)

    def error(self, tool, **arguments):
        result = self.begin(tool, **arguments).result(60)
        assert result.is_error, text_of(result)
        return text_of(result)


class Scene:
    """One name, its guards, and the scratch folder of the MCP server behind them."""

    def __init__(self, server, folder):
        self.server, self.folder, self.name = server, folder, f"tools-{uuid.uuid4().hex[:8]}"
        self.office = [sys.executable, str(HERE / "post_office.py"), str(folder)]
        # All that a host would give it.
        self.env = {
            "SAFEPOINT_URL": server.url,
            "SAFEPOINT_TOKEN": token_of(server, agent="guarded"),
            "XDG_STATE_HOME": str(folder / "state"),
        }
        self.operator = Desk(server, token_of(server, operator="client-on-call"), None)

    def command(self, server, config=None):
        options = ["--name", self.name]
        if config:
            (self.folder / "guard.toml").write_text(config)
            options += ["--config", str(self.folder / "guard.toml")]
        # The SDK does not tell its child's id, which `exec` keeps.
        noted = ["/bin/sh", "-c", 'echo $$ > "$0"; exec "$@"', str(self.folder / "guard.pid")]
        return [*noted, *SAFEPOINT, "guard", *options, *([] if server[0] == "--url" else ["--"]), *server]

    def guard(self, server=None, config=None, **options):
        return self.connect(self.command(server or self.office, config), **options)

    @contextlib.contextmanager
    def connect(self, command, **options):
        import mcp
        from anyio.from_thread import start_blocking_portal

        parameters = mcp.StdioServerParameters(command=command[0], args=command[1:], env=self.env, cwd="/")
        with (self.folder / "stderr").open("a") as stderr, start_blocking_portal() as portal:
            client = mcp.Client(mcp.stdio_client(parameters, stderr), **options)
            with portal.wrap_async_context_manager(client):
                yield Host(portal, client)

    def pid(self, whose):
        return int((self.folder / f"{whose}.pid").read_text())

    def kill(self, whose):
        os.kill(pid := self.pid(whose), signal.SIGKILL)
        eventually(lambda: not is_alive(pid))

    def fault(self, what):
        (self.folder / "fault").write_text(what)

    def wait_for(self, name):
        eventually((self.folder / name).exists)

    @property
    def letters(self):
        path = self.folder / "letters"
        return path.read_text().splitlines() if path.exists() else []

    @property
    def runs(self):
        return self.operator.call(f"/runs?label=guard:{self.name}")["results"][::-1]

    @property
    def desk(self):
        return self.operator.of(self.runs[-1]["key"])

    @property
    def states(self):
        return [effect["state"] for effect in self.desk.effects]

    def resolve(self, outcome):
        desk = self.desk
        eventually(lambda: "effect_unknown" in desk.codes)
        [doubt] = [effect for effect in desk.effects if effect["state"] == "unknown"]
        decision = {"evidence": desk.run["evidence"], "outcome": outcome, "force": True}
        desk.call(f"/effects/{doubt['id']}/resolve", decision)
        desk.decide("resume")


@pytest.fixture
def scene(server, tmp_path):
    yield Scene(server, tmp_path)
    said = (tmp_path / "stderr").read_text() if (tmp_path / "stderr").exists() else ""
    print(said)
    assert "safepoint/_guard" not in said


@pytest.fixture
def npm():
    if not shutil.which("npm"):
        pytest.skip("The official MCP servers need npm.")
    return official
