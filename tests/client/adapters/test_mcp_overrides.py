"""Which entry of `mcp_tools=` is a tool's, and which mistakes are told."""

import asyncio

import pytest

from safepoint import UsageError
from safepoint._adapters.mcp_overrides import settings_for, treating

ASK = {"needs_approval": True}
READS = {"readOnlyHint": True}


def options_of(tool, given, *others, hints=None):
    async def neighbours():
        return others

    listed = {"name": tool, "annotations": hints, "inputSchema": {"properties": {"to": {}}}}
    with treating(given):
        return asyncio.run(settings_for(listed, neighbours))


@pytest.mark.parametrize("name", ["sned_mail", "send_email", "sendMail", "gmail_send_mail", "send"])
def test_a_name_that_is_nearly_the_tools_is_refused(name):
    with pytest.raises(UsageError, match=f"{name}.*Did you mean 'send_mail'"):
        options_of("send_mail", {name: ASK, "*": {"settle_seconds": 5}})


@pytest.mark.parametrize(
    ("given", "others", "hints"),
    [
        ({"create_issues": ASK}, ["create_issues"], None),
        ({"create_issue": {}, "create_issues": ASK}, [], None),
        ({"update_issue": ASK}, [], None),
        ({"create_issues": {"read_only": True}}, [], None),
        ({"create_issues": ASK}, [], READS),
        ({"*": ASK}, [], READS),
    ],
)
def test_a_name_that_may_be_another_tools_stops_nothing(given, others, hints):
    assert options_of("create_issue", given, *others, hints=hints).needs_approval is ("*" in given)


@pytest.mark.parametrize(
    ("given", "hints", "words"),
    [(ASK, READS, "only reads"), ({"summary": "Write to {too}"}, None, "'too', which is not an argument")],
)
def test_options_that_would_not_hold_for_their_tool_are_refused(given, hints, words):
    with pytest.raises(UsageError, match=words):
        options_of("send", {"send": given}, hints=hints)


def test_a_name_that_matched_nothing_is_logged_once_a_tool_has_been_called(caplog):
    with treating({"fax": ASK}):
        pass
    options_of("send", {"fax": ASK, "del*": ASK, "label": ASK}, "label")

    assert [message.split()[0] for message in caplog.messages] == ["mcp_tools['fax']", "mcp_tools['del*']"]
