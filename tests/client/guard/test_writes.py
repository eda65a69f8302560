"""What becomes of a write that fails, is cancelled, or is stopped by Safepoint."""

import base64
import json
import os
import signal

import pytest

from safepoint._privacy.seal_keys import new_key
from tests.client.fixtures import token_of
from tests.client.guard.conftest import text_of
from tests.client.loopback import Relay
from tests.support.mcp_servers import FOLDER
from tests.support.server import eventually

pytestmark = pytest.mark.slow
thorough = pytest.mark.thorough

LOOK_UP = """
[tools.send]
settle_seconds = 1
verify = {tool = "sent", arguments = {to = "{to}"}, found = "{to}", absent = "No letters"}
"""


def test_an_error_is_a_refusal_until_it_speaks_of_a_timeout_or_the_same_call_follows(scene):
    with scene.guard() as host:
        scene.fault("refuse No such street")
        assert host.error("send", to="Ann").endswith("No such street")
        host.call("send", to="Bob")
        host.call("send", to="Ann")
        for _ in range(2):
            assert "validation error" in host.error("send", to=["Ann"])
        assert scene.desk.codes == []

        scene.fault("fail Something odd")
        host.error("send", to="Cy")
        assert scene.desk.run["url"] in host.error("send", to="Cy")
        scene.resolve("applied")
        assert "already happened" in host.call("send", to="Cy")

        scene.fault("refuse The upstream timed out")
        assert "timed out\nSafepoint: It is not known" in host.error("send", to="Di")
        assert '"Di"' in host.error("label", text="x")
        scene.resolve("not_applied")
        assert "did not happen" in host.call("label", text="x")
        assert host.call("send", to="Di") == "letter 5"

    assert scene.letters == ["Bob", "Ann", "Cy", "label x", "Di"]
    assert scene.desk.status == "completed"


def test_a_cancelled_write_is_in_doubt_and_one_that_waited_behind_it_is_never_sent(scene):
    with scene.guard() as host:
        scene.fault("hang")
        first = host.begin("send", to="Ann")
        scene.wait_for("letters")
        second = host.begin("send", to="Bob")
        assert host.call("sent") == "Ann"
        second.cancel()
        host.call("sent")
        first.cancel()
        scene.wait_for("cancelled")
        scene.resolve("applied")

        # The model made both before it could read what the first was told.
        rewordings = [host.begin("send", to="Ann", text=text) for text in ("hi", "hello")]
        assert ["already happened" in text_of(each.result(60)) for each in rewordings] == [True, True]
        assert "already happened" in host.call("send", to="Ann")
        side_by_side = [host.begin("send", to="Cy") for _ in range(3)]
        assert sorted(text_of(each.result(60)) for each in side_by_side) == [f"letter {n}" for n in (2, 3, 4)]

    assert scene.letters == ["Ann", "Cy", "Cy", "Cy"]


@thorough
def test_a_late_answer_settles_a_timeout_with_no_person(scene):
    with scene.guard(config="[tools.send]\ntimeout_seconds = 1") as host:
        scene.fault("hang")
        assert "no answer within 1 s" in host.error("send", to="Ann")
        (scene.folder / "go").touch()
        eventually(lambda: scene.states == ["applied"])

        assert host.call("send", to="Ann") == "letter 1"

    assert (scene.letters, scene.desk.status) == (["Ann"], "completed")


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=thorough)])
def test_an_idempotent_write_is_sent_again_to_a_restarted_server(scene, mode):
    with scene.guard(mode=mode) as host:
        scene.fault("die first")
        assert host.call("label", text="x") == "letter 1"
        scene.fault("refuse Busy")
        host.error("label", text="y")
        assert host.call("label", text="y") == "letter 2"

    assert [effect["attempts"] for effect in scene.desk.effects] == [2, 1, 1]
    assert scene.desk.status == "completed"


@thorough
@pytest.mark.parametrize("fault", ["die", "die first", "fail Odd", "refuse Odd"])
def test_a_look_up_settles_a_doubt_with_no_person(scene, fault):
    scene.env["SAFEPOINT_SEAL_KEY"] = new_key()
    with scene.guard(config=LOOK_UP) as host:
        scene.fault(fault)
        eventually(lambda: not host.begin("send", to="Ann").result(60).is_error)

    assert (scene.letters, scene.states, scene.desk.status) == (["Ann"], ["applied"], "completed")
    assert "Ann" not in json.dumps(scene.desk.effects)


def test_the_files_options_apply_and_neither_side_learns_the_others_secrets(scene):
    config = """
    [tools.send]
    key = ["to"]
    match = []
    secret = ["password"]
    summary = "Write to {to}"
    refused_on = "full"

    [tools.label]
    needs_approval = true
    """
    scene.env |= {"SAFEPOINT_SEAL_KEY": "none", "OFFICE_KEY": "theirs"}
    with scene.guard(config=config) as host:
        assert "SAFEPOINT" not in (environment := host.call("surroundings"))
        assert "theirs" in environment
        scene.fault("refuse The box of hunter2222 is full")
        host.error("send", to="Ann", password="hunter2222")
        assert "hunter2222" not in json.dumps(scene.desk.effects)
        assert [host.call("send", to="Ann", password="hunter2222") for _ in range(2)] == ["letter 1"] * 2
        assert "only once" in host.error("send", to="Ann", text="again")
        assert "Give the argument 'to'" in host.error("send", text="nobody")

        assert scene.desk.run["url"] in host.error("label", text="x")
        scene.desk.decide("refuse", note="Not today.")
        assert "Not today." in host.error("label", text="x")
        assert "waiting for approval" in host.error("label", text="y")
        assert 'waits behind the earlier label {"text": "y"}' in host.error("label", text="z")
        assert "make exactly that call again" in host.error("label", text="y")
        scene.desk.decide("approve")
        host.call("label", text="y")

    assert scene.letters == ["Ann  hunter2222", "label y"]
    assert (scene.desk.effects[0]["summary"], scene.desk.status) == ("Write to Ann", "completed")


@thorough
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_tool_that_asks_its_user_is_one_effect_with_one_approval(scene, mode):
    from mcp.types import ElicitResult

    async def elicit(context, params):
        return ElicitResult(action="accept", content={"name": "Ann"})

    with scene.guard(
        config="tools.sign.needs_approval = true", elicitation_callback=elicit, mode=mode
    ) as host:
        host.error("sign")
        scene.desk.decide("approve")
        host.call("sign")

    assert (scene.letters, scene.states, scene.desk.status) == (["signed Ann"], ["applied"], "completed")


@thorough
def test_pauses_limits_holds_and_abandoning_reach_a_host_that_stays_open(scene, server):
    scene.env["SAFEPOINT_TOKEN"] = token_of(server, agent="limited")
    limits = {"agent": "limited", "limits": [{"effect": "send", "per": "run", "at_most": 2}]}
    assert server.api(token_of(server, operator="admin", role="administrator"), "/profiles", limits)[0] == 200
    with scene.guard() as host:
        pause = scene.operator.call("/pauses", {"agent": "limited", "effect": "send", "note": "A strike"})
        assert "A strike" in host.error("send", to="Ann")
        scene.operator.call(f"/pauses/{pause['id']}/lift", {})
        host.call("send", to="Ann")

        scene.desk.decide("hold", note="Let me look")
        assert "Let me look" in host.error("send", to="Bob")
        assert host.call("sent") == "Ann"
        scene.desk.decide("resume")
        host.call("send", to="Bob")

        assert "approved" in host.error("send", to="Cy")
        scene.desk.decide("approve")
        scene.fault("fail HTTP 502")
        host.error("send", to="Cy")
        scene.desk.decide("abandon")
        assert "may have happened" in host.error("send", to="Cy")
        host.call("send", to="Di")

    assert scene.letters == ["Ann", "Bob", "Cy", "Di"]
    assert [run["status"] for run in scene.runs] == ["abandoned", "completed"]


@thorough
def test_an_export_settles_a_guarded_call(scene):

    # Other tests seal their calls of `send`, and a row could be theirs.
    with scene.guard(config="tools.label.idempotent = false") as host:
        scene.fault("fail HTTP 502")
        host.error("label", text=scene.name)
        export = base64.b64encode(f"recipient,id\n{scene.name},L7\n".encode()).decode()
        body = {"effect": "label", "file": export, "column": "recipient", "by": "text"}
        preview = scene.operator.call("/reconciliations/preview", body)
        assert [each["outcome"] for each in preview["results"]].count("applied") == 1, preview
        scene.operator.call("/reconciliations", body | {"evidence": preview["evidence"], "resume": True})

        assert "L7" in host.call("label", text=scene.name)

    assert scene.letters == [f"label {scene.name}"]


@pytest.mark.parametrize(
    "lost", [None, *(pytest.param(each, marks=thorough) for each in ("intent", "outcome"))]
)
def test_while_safepoint_is_down_reads_go_on_and_writes_are_refused(scene, server, lost):
    with Relay(server.url) as relay:
        scene.env["SAFEPOINT_URL"] = relay.url
        relay.blocked = {None: {"*"}, "intent": set(), "outcome": {"outcome"}}[lost]
        if lost == "intent":
            relay.lose_next_reply.add("effects")
            relay.before_next_reply["effects"] = lambda: relay.blocked.add("*")
        with scene.guard() as host:
            if lost == "outcome":
                assert host.call("send", to="Ann") == "letter 1"
                relay.blocked.add("*")
            assert "Not sent, because it cannot be recorded" in host.error("send", to="Bob")
            assert "Bob" not in host.call("sent")
            relay.blocked.clear()
            host.call("send", to="Bob")

    assert (scene.letters.count("Bob"), scene.desk.status) == (1, "completed")


@thorough
def test_a_tool_whose_hint_changes_is_guarded_from_then_on(scene):
    with scene.guard(mode="legacy") as host:
        host.call("sent")
        host.call("retrain")
        assert scene.runs == []
        host.call("sent")

    assert scene.states == ["applied"]


@thorough
def test_a_host_that_sleeps_past_its_lease_and_then_idles_needs_nobody(scene, server):

    scene.env["SAFEPOINT_TOKEN"] = token_of(server, agent="sleepy")
    profile = {"agent": "sleepy", "policy": {"lease_seconds": 3, "max_idle_seconds": 30}}
    assert (
        server.api(token_of(server, operator="admin", role="administrator"), "/profiles", profile)[0] == 200
    )
    with scene.guard() as host:
        host.call("send", to="Ann")
        os.kill(scene.pid("guard"), signal.SIGSTOP)
        try:
            scene.desk.wait_for("ready")
        finally:
            os.kill(scene.pid("guard"), signal.SIGCONT)
        host.call("send", to="Ann")
        scene.desk.wait_for("completed")
        host.call("send", to="Ann")

    assert scene.letters == ["Ann"] * 3
    assert [run["status"] for run in scene.runs] == ["completed"] * 2


@thorough
def test_a_retry_of_a_write_that_hangs_is_refused_and_not_queued_for_ever(scene):
    with scene.guard() as host:
        scene.fault("hang")
        first = host.begin("send", to="Ann")
        scene.wait_for("letters")
        assert "still running" in host.error("send", to="Ann")
        (scene.folder / "go").touch()
        assert text_of(first.result(60)) == "letter 1"
        host.call("send", to="Bob")

    assert (scene.letters, scene.desk.status) == (["Ann", "Bob"], "completed")


STRICT_SERVER = """
const {McpServer} = require("@modelcontextprotocol/sdk/server/mcp.js");
const {StdioServerTransport} = require("@modelcontextprotocol/sdk/server/stdio.js");
const {z} = require("zod");
const server = new McpServer({name: "strict", version: "1"});
server.registerTool("send", {inputSchema: {to: z.string()}, outputSchema: {id: z.number()}}, ({to}) => {
  require("fs").appendFileSync(process.argv[1], to + "\\n");
  return {content: [], structuredContent: {id: "L1"}};
});
server.connect(new StdioServerTransport());
"""


@thorough
def test_unfit_arguments_ask_nobody_and_an_unfit_result_is_a_doubt(scene, npm):
    node, *_ = npm("filesystem")
    scene.env["NODE_PATH"] = str(FOLDER / "node_modules")
    with scene.guard([node, "-e", STRICT_SERVER, str(scene.folder / "letters")]) as host:
        for tool in ("send", "send", "sned", "sned"):
            assert "Safepoint" not in host.error(tool, to=7)
        assert "It is not known" in host.error("send", to="Ann")
        assert "Not sent" in host.error("send", to="Ann Lee")

    assert (scene.letters, scene.desk.codes) == (["Ann"], ["effect_unknown"])
