"""Calls of MCP tools, which have arguments to show and no function behind them."""

import json
import sys

import pytest

from runs.console import tool_calls
from runs.console.masking import MASK
from safepoint._declare.mcp_tools import Treatment
from tests.runs.console import scenes


def test_a_lost_call_shows_its_tool_server_and_arguments_and_no_key_to_search_for(console, agent, clock):
    run = scenes.lost_tool_call(agent, clock)

    page = console.open(run)

    assert page.texts("article .pairs div")[:2] == ["Tool edit_file", "MCP server files"]
    assert scenes.EDIT["path"] in page.text("article details[open]")
    assert page.text("#advice").startswith("Check what the call would have changed")
    assert not {"code", "Idempotency", "provider"} & {*page.text("#advice, article, #panel").split()}
    assert "edit_file MCP server: files" in console.get("/effects").text("#list")


def test_once_it_is_settled_the_run_waits_for_its_host_and_no_worker(console, agent, clock):
    run = scenes.lost_tool_call(agent, clock)
    console.open(run).press("It happened")
    clock.wait(60)

    assert console.open(run).text("h1") == "The run waits for its MCP host."


def test_a_run_that_leaves_nothing_open_is_not_said_to_be_abandoned(console, agent):
    run = agent.start("guard-1", title="MCP server files", open_ended=True)
    run.release()

    assert "With no progress, the run is completed in" in console.open(run).text(".wait")


def test_a_resend_is_not_said_to_have_an_idempotency_key(console, agent, clock):
    run = scenes.lost_tool_call(agent, clock, how=Treatment.IDEMPOTENT)

    assert "The tool is marked idempotent" in console.open(run).text("#forecast")


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (
            {"to": ["a", "b"], "mail": {"body": "<b>\n Hi"}, "n": 2},
            ["to: a", "to: b", "body: <b> Hi", "n: 2"],
        ),
        (dict.fromkeys("abcde", ""), ['a: ""', 'b: ""', 'c: ""', 'd: ""', "…"]),
        ({"password": {"new": "hunter2"}, "x\u202e": None}, [f"password: {MASK}", "x\\u202e: null"]),
        ({"text": "x" * 500}, [f"text: {'x' * (tool_calls.VALUE_CHARS - 1)}…"]),
        ({"text": "x" * tool_calls.READ_BYTES}, ["Its arguments are too large for a list"]),
        ({}, ["It has no arguments"]),
    ],
)
def test_lists_tell_calls_apart_by_their_first_arguments(console, agent, clock, arguments, shown):
    scenes.unknown(agent, clock)
    scenes.lost_tool_call(agent, clock, arguments=arguments)

    assert [console.get(path).texts(".arguments span") for path in ("/", "/effects")] == [shown, shown]


def test_a_cleanup_list_shows_them_too(console, agent, operator):
    run = agent.start("guard-1")
    run.send(**scenes.tool_call({"path": "a.txt"}))
    assert operator.decide(run, "abandon").ok

    assert console.open(run).texts("#cleanup .arguments") == ["path: a.txt"]


def test_the_empty_console_offers_the_guard_first(console):
    first, config = console.get("/").soup.select("pre")[:2]

    server = json.loads(config.get_text())["mcpServers"]["files"]
    assert "token create" in first.get_text()
    assert [server["command"], *server["args"][:4]] == [sys.executable, "-P", "-m", "safepoint", "guard"]
