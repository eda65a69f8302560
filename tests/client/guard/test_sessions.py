"""Starting and ending a guard, two at once, and a server over HTTP."""

import contextlib
import json
import re
import signal
import socket
import subprocess

import pytest

from benchmarks.servers import free_port
from safepoint._cli.main import main
from tests.client.fixtures import token_of
from tests.client.guard.conftest import HERE, is_alive
from tests.support.server import SAFEPOINT, eventually

slow, thorough = pytest.mark.slow, pytest.mark.thorough

MANUAL = (HERE.parents[2] / "docs/agents/guard.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]


def configured(name):
    return json.loads(block("json"))["mcpServers"][name]["args"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--", "no-such-server"], "There is no command 'no-such-server'"),
        (["--", "sh"], "SAFEPOINT_TOKEN"),
        (["--config", "/nowhere/guard.toml", "--", "sh"], "/nowhere/guard.toml cannot be read"),
        (["--url", "127.0.0.1/mcp"], "--url must look like"),
        (["--url", "http://127.0.0.1/mcp", "--header", "Bearer hunter2"], "--header must look like"),
        (["--url", "http://127.0.0.1/mcp", "--header", "Key: ${NOT_SET}"], "The environment has no NOT_SET"),
    ],
)
def test_a_wrong_start_says_why_on_stderr(arguments, said, capsys, monkeypatch):
    monkeypatch.delenv("SAFEPOINT_TOKEN", raising=False)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    assert main(["guard", *arguments]) == 1

    out, err = capsys.readouterr()
    assert (out, said in err, "hunter2" in err) == ("", True, False)


@slow
def test_the_manuals_file_fits_the_filesystem_server_and_a_misspelt_tool_stops_the_start(scene, npm):
    files = npm("filesystem", scene.folder)
    options = {"env": scene.env, "stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
    command = scene.command(files, block("toml"))
    command.insert(command.index("--"), "--list")

    listed = subprocess.run(command, **options)
    refused = subprocess.run(scene.command(files, "[tools.edit_files]"), **options)

    rows = {name: rest for name, *rest in (re.split(r"  +", line) for line in listed.stdout.splitlines())}
    assert rows["read_text_file"] == ["read", "passed through"]
    assert rows["create_directory"] == ["idempotent", "sent again"]
    assert rows["write_file"] == ["write", "a person decides", "idempotent, secret"]
    assert rows["edit_file"][1] == "looked up with read_text_file, or else a person decides"
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "no tool 'edit_files'. Did you mean 'edit_file'?" in refused.stderr


@slow
@thorough
def test_a_server_that_cannot_start_ends_the_guard_with_its_words(scene):
    command = scene.command(["/bin/sh", "-c", "echo No licence >&2"])
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=scene.env, text=True, **pipes) as guard:
        assert (guard.wait(60), guard.stdout.read()) == (1, "")
        assert (
            guard.stderr.read() == "No licence\nsafepoint guard: The MCP server ended before it answered.\n"
        )


@slow
def test_only_protocol_reaches_stdout_and_sigterm_is_a_clean_end(scene, npm):
    noisy = ["/bin/sh", "-c", 'echo Welcome; echo $$ > "$0"; exec "$@"', str(scene.folder / "server.pid")]
    *options, _ = configured("files")[: configured("files").index("npx")]
    scene.name = options[-1]
    command = [*SAFEPOINT, *options, "--", *noisy, *npm("filesystem", scene.folder)]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "x", "version": "1"}}

    def make(name):
        return {"name": "create_directory", "arguments": {"path": str(scene.folder / name)}}

    with subprocess.Popen(
        command, env=scene.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as guard:

        def say(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=guard.stdin, flush=True)
            return json.loads(guard.stdout.readline()) if "id" in message else None

        assert "serverInfo" in say(id=1, method="initialize", params=hello)["result"]
        say(method="notifications/initialized")
        say(method="tools/call", params=make("unseen"))
        assert (
            say(id=2, method="tools/call", params={"name": "x", "arguments": [1]})["error"]["code"] == -32602
        )
        first = say(id=3, method="tools/call", params=make("seen"))
        # It crosses the answer, so the host drops that and tries again.
        say(method="notifications/cancelled", params={"requestId": 3})
        assert say(id=4, method="tools/call", params=make("seen"))["result"] == first["result"]
        guard.send_signal(signal.SIGTERM)

        assert (guard.wait(60), guard.stdout.read()) == (0, "")
    assert (scene.states, scene.desk.status) == (["applied"], "completed")
    assert not (scene.folder / "unseen").exists()
    assert not is_alive(scene.pid("server"))


@slow
@pytest.mark.parametrize("machine", ["state", pytest.param("elsewhere", marks=thorough)])
def test_two_hosts_at_once_do_not_block_each_other(scene, machine):
    with scene.guard() as first:
        first.call("send", to="Ann")
        if machine == "state":
            scene.fault("fail HTTP 502")
            first.error("send", to="Bob")
        scene.env["XDG_STATE_HOME"] = str(scene.folder / machine)
        with scene.guard() as second:
            second.call("send", to="Ann")

    assert scene.letters.count("Ann") == 2
    assert [run["status"] for run in scene.runs] == [
        "held" if machine == "state" else "completed",
        "completed",
    ]


@slow
@thorough
@pytest.mark.parametrize("then", ["loses its files", "is abandoned", "dies with another"])
def test_the_last_write_of_a_dead_guard_is_remembered(scene, then):
    with contextlib.ExitStack() as stack:
        pids = []
        for to in ("Bob", "Ann") if then == "dies with another" else ("Ann",):
            stack.enter_context(scene.guard()).call("send", to=to)
            pids.append(scene.pid("guard"))
        for pid in pids:
            (scene.folder / "guard.pid").write_text(str(pid))
            scene.kill("guard")
    if then == "loses its files":
        scene.env["XDG_STATE_HOME"] = str(scene.folder / "elsewhere")
    elif then == "is abandoned":
        scene.desk.decide("abandon")

    with scene.guard() as host:
        assert host.call("send", to="Ann").startswith(f"letter {len(pids)}\n")

    assert scene.letters.count("Ann") == 1


@slow
@pytest.mark.parametrize("then", ["the same call", pytest.param("another write first", marks=thorough)])
def test_a_second_action_after_an_unclean_end_is_not_lost_silently(scene, then):
    with scene.guard() as host:
        host.call("send", to="Ann")
        scene.kill("guard")

    with scene.guard() as host:
        if then == "the same call":
            assert "was not sent again" in host.call("send", to="Ann")
        else:
            # It may have undone the first, whose answer would then be false.
            host.call("label", text="x")
            assert "already happened" in host.error("send", to="Ann")
        assert scene.letters.count("Ann") == 1
        host.call("send", to="Ann")

    assert (scene.letters.count("Ann"), scene.desk.status) == (2, "completed")


@slow
@thorough
def test_the_run_of_a_killed_host_ends_by_itself_and_its_last_write_is_remembered(scene, server):
    scene.env["SAFEPOINT_TOKEN"] = token_of(server, agent="quitter")
    policy = {"lease_seconds": 2, "check_wait_seconds": 1, "max_idle_seconds": 8}
    admin = token_of(server, operator="admin", role="administrator")
    assert server.api(admin, "/profiles", {"agent": "quitter", "policy": policy})[0] == 200
    with scene.guard() as host:
        host.call("send", to="Ann")
        scene.kill("guard")
    scene.desk.wait_for("completed")

    with scene.guard() as host:
        assert "already happened" in host.error("send", to="Ann", text="hello")

    assert scene.letters == ["Ann"]


@slow
@thorough
def test_a_write_that_is_owed_at_the_end_asks_a_person_and_blocks_no_later_session(scene):
    with scene.guard() as host:
        scene.fault("refuse HTTP 502")
        host.error("send", to="Ann")
        scene.resolve("not_applied")
    assert scene.desk.codes == ["effect_dropped"]

    with scene.guard() as host:
        assert host.call("send", to="Bob") == "letter 1"


@slow
@thorough
def test_a_clean_end_under_a_hold_leaves_no_answer_in_doubt(scene):
    with scene.guard() as host:
        host.call("send", to="Ann")
        scene.desk.decide("hold")
    scene.desk.decide("resume")

    with scene.guard() as host:
        assert host.call("send", to="Ann") == "letter 2"

    assert [run["status"] for run in scene.runs] == ["completed"]


@slow
@pytest.mark.parametrize("mode", ["legacy", pytest.param("auto", marks=thorough)])
def test_a_server_over_http_gets_the_headers_and_may_die_and_come_back(scene, mode):
    port = free_port()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @contextlib.contextmanager
    def office():
        with subprocess.Popen([*scene.office, str(port)]) as process:
            try:
                yield eventually(is_listening)
            finally:
                process.kill()

    _, option, _, *headers = configured("tickets")
    scene.env["TICKETS_TOKEN"] = "hunter2"
    with contextlib.ExitStack() as stack:
        with office():
            host = stack.enter_context(
                scene.guard([option, f"http://127.0.0.1:{port}/mcp", *headers], mode=mode)
            )
            assert "Bearer hunter2" in host.call("surroundings")
            scene.fault("die")
            assert "It is not known" in host.error("send", to="Ann")
        scene.resolve("applied")
        assert "already happened" in host.call("send", to="Ann")
        assert "ConnectError" in str(host.begin("send", to="Bob").exception(60))
        with office():
            assert host.call("send", to="Bob") == "letter 2"

    assert (scene.states, scene.desk.status) == (["applied", "not_applied", "applied"], "completed")
