"""The host, the guard and the official filesystem server, each killed around a write that comes again."""

import contextlib
import itertools
import json
import os
import subprocess
import sys

import pytest

from tests.client.guard.conftest import HERE, is_alive, text_of
from tests.support.mcp_servers import FOLDER
from tests.support.server import eventually

pytestmark = pytest.mark.slow

# The write is not yet asked for; is on its way to the server; is done but not answered; is answered.
MOMENTS = ("idle", "before", "during", "after")
IN_CI = {
    ("host", "after", "word for word"),
    ("guard", "during", "reworded"),
    ("server", "idle", "reworded"),
}
MATRIX = [
    pytest.param(*case, marks=() if case in IN_CI else pytest.mark.thorough)
    for case in itertools.product(("host", "guard", "server"), MOMENTS, ("word for word", "reworded"))
]


class Diary:
    """Each edit adds a line, so the file counts them."""

    def __init__(self, scene, npm):
        self.path = scene.folder / "files" / "diary.txt"
        self.path.parent.mkdir()
        self.path.write_text("END\n")
        tap = [sys.executable, "-S", str(HERE / "tap.py"), str(scene.folder)]
        self.server = [*tap, *npm("filesystem", self.path.parent)]

    def edit(self, line):
        return {"path": str(self.path), "edits": [{"oldText": "END", "newText": f"{line}\nEND"}]}

    @property
    def lines(self):
        return self.path.read_text().splitlines()[:-1]


@pytest.fixture
def diary(scene, npm):
    return Diary(scene, npm)


def kill_host(scene, diary, moment):
    job = [scene.command(diary.server), moment != "idle" and "edit_file", diary.edit("Paid Ann")]
    command = [sys.executable, str(HERE / "mortal_host.py"), json.dumps(job)]
    with subprocess.Popen(command, env=os.environ | scene.env, stdout=subprocess.PIPE, text=True) as host:
        try:
            assert host.stdout.readline() == "connected\n"
            if moment == "after":
                assert host.stdout.readline() == "False\n"
            elif moment != "idle":
                scene.wait_for("held")
        finally:
            host.kill()
    return scene.pid("guard"), scene.pid("server")


@pytest.mark.parametrize(("victim", "moment", "wording"), MATRIX)
def test_nothing_is_repeated_silently_or_lost(scene, diary, victim, moment, wording):
    first = diary.edit("Paid Ann")
    again = first if wording == "word for word" else diary.edit("Ann was paid")
    if held := {"before": "request", "during": "answer"}.get(moment):
        (scene.folder / f"hold-{held}").touch()

    with contextlib.ExitStack() as stack:
        if victim == "host":
            left = kill_host(scene, diary, moment)
        else:
            host = stack.enter_context(scene.guard(diary.server))
            pending = moment != "idle" and host.begin("edit_file", **first)
            if moment == "after":
                assert not pending.result(60).is_error
            elif held:
                scene.wait_for("held")
            left = [scene.pid("server")]
            scene.kill(victim)
        if victim != "server":
            stack.close()
            host = stack.enter_context(scene.guard(diary.server))
        elif held:
            assert "not known whether edit_file took effect" in text_of(pending.result(60))
        else:
            # A write that races the server's death is one of the other moments.
            eventually(lambda: not host.begin("list_allowed_directories").exception(60))

        if held:
            assert scene.desk.run["url"] in (doubt := host.error("edit_file", **again))
            assert "Paid Ann" in doubt
            assert ("Paid Ann" in host.call("read_text_file", path=str(diary.path))) == (moment == "during")
            scene.resolve("applied" if moment == "during" else "not_applied")

        if moment in ("idle", "before"):
            host.call("edit_file", **again)
            expected = ["Paid Ann" if again is first else "Ann was paid"]
        elif (victim, moment) == ("server", "after"):
            # The host has had its answer, and asks for a second edit.
            host.call("edit_file", **again)
            expected = ["Paid Ann", "Paid Ann" if again is first else "Ann was paid"]
        elif again is first:
            assert ("+Paid Ann" if moment == "after" else "already happened") in host.call(
                "edit_file", **again
            )
            expected = ["Paid Ann"]
        else:
            assert "Paid Ann" in host.error("edit_file", **again)
            assert diary.lines == ["Paid Ann"]
            host.call("edit_file", **again)
            expected = ["Paid Ann", "Ann was paid"]
        assert diary.lines == expected
        host.call("edit_file", **diary.edit("Paid Bob"))

    assert diary.lines == [*expected, "Paid Bob"]
    assert [run["status"] for run in scene.runs] == ["completed"]
    assert scene.states == ["applied"] * len(diary.lines)
    eventually(lambda: not any(map(is_alive, left)), 10)


@pytest.mark.thorough
def test_a_write_that_outlives_its_host_asks_nobody(scene, diary):
    (scene.folder / "hold-answer").touch()
    kill_host(scene, diary, "during")
    (scene.folder / "go").touch()

    with scene.guard(diary.server) as host:
        assert "+Paid Ann" in host.call("edit_file", **diary.edit("Paid Ann"))

    assert (diary.lines, scene.desk.status) == (["Paid Ann"], "completed")


def test_a_server_that_ignores_its_input_and_sigterm_still_ends_with_a_killed_guard(scene):
    stubborn = [
        "/bin/sh",
        "-c",
        'trap "" TERM; echo $$ > "$0"; exec sleep 60',
        str(scene.folder / "server.pid"),
    ]
    with subprocess.Popen(
        scene.command(stubborn), env=scene.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as guard:
        scene.wait_for("server.pid")
        guard.kill()
        guard.wait()

        eventually(lambda: not is_alive(scene.pid("server")), 20)


NODE_HOST = """
const {Client} = require("@modelcontextprotocol/sdk/client/index.js");
const {StdioClientTransport} = require("@modelcontextprotocol/sdk/client/stdio.js");
const [[command, ...args], ending] = JSON.parse(process.argv[1]);
(async () => {
  const client = new Client({name: "host", version: "1"});
  await client.connect(new StdioClientTransport({command, args, env: process.env}));
  console.log((await client.callTool({name: "send", arguments: {to: "Ann"}})).content[0].text);
  ending === "closes" ? await client.close() : process.kill(process.pid, "SIGKILL");
})();
"""


@pytest.mark.thorough
def test_a_node_host_that_dies_is_told_from_one_that_closes(scene, npm):
    """Node gives its children sockets, where Python gives pipes."""
    node, *_ = npm("filesystem")

    def run(ending):
        command = [node, "-e", NODE_HOST, json.dumps([scene.command(scene.office), ending])]
        return subprocess.run(command, cwd=FOLDER, env=scene.env, stdout=subprocess.PIPE, text=True).stdout

    assert [run(ending) for ending in ("dies", "closes", "closes")] == [
        "letter 1\n",
        "letter 1\n",
        "letter 2\n",
    ]
    assert [run["status"] for run in scene.runs] == ["completed"] * 2
