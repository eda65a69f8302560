import pytest

from safepoint._declare import mcp_tools


@pytest.mark.parametrize(
    ("hints", "given", "expected"),
    [
        (None, {}, "write"),
        ({"destructiveHint": False}, {}, "write"),
        ({"readOnlyHint": "true", "idempotentHint": 1}, {}, "write"),
        ({"readOnlyHint": True, "idempotentHint": True}, {}, "read"),
        ({"idempotentHint": True}, {}, "idempotent"),
        ({"readOnlyHint": True}, {"read_only": False}, "write"),
        ({"idempotentHint": True}, {"idempotent": False}, "write"),
        (None, {"read_only": True}, "read"),
        (None, {"idempotent": True}, "idempotent"),
    ],
)
def test_a_tool_writes_unless_a_hint_or_its_user_says_otherwise(hints, given, expected):
    assert mcp_tools.treatment(hints, **given) == expected


@pytest.mark.parametrize(
    "error",
    [
        "Request timed out",
        "connect ETIMEDOUT",
        "httpx.ReadTimeout",
        "context deadline exceeded",
        "socket hang up",
        "read ECONNRESET",
        "TypeError: fetch failed",
        "Connection reset by peer",
        "Lost connection to MySQL server during query",
        "Server disconnected without sending a response.",
        "Request failed with status code 502",
        "HTTP 500",
        "GitHub API error: 503",
        "POST /issues: 502 Bad Gateway",
        "504",
        "MCP error -32602: Output validation error: Invalid structured content for tool send",
    ],
)
def test_an_error_that_speaks_of_a_lost_answer_leaves_doubt(error):
    assert mcp_tools.leaves_doubt(error, {"title": "Timeout"})


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        ("Request failed with status code 404", {}),
        ("Issue 503 does not exist", {}),
        ("The amount must be under 500", {}),
        ("The runtime output is empty", {}),
        ("connect ECONNREFUSED", {}),
        ("ENOENT: no such file, open '/srv/timeout.py'", {"path": "/srv/timeout.py"}),
        ("No match for:\nraise ConnectionError()", {"edits": [{"oldText": "raise ConnectionError()\n"}]}),
        ("timeout_ms must be a number", {"timeout_ms": "soon"}),
    ],
)
def test_an_ordinary_error_is_a_refusal(error, arguments):
    assert not mcp_tools.leaves_doubt(error, arguments)


@pytest.mark.parametrize(
    ("error", "is_certain"),
    [
        ("MCP error -32602: Input validation error: Invalid arguments for tool x: required at timeout", True),
        ("MCP error -32602: Tool sned not found", True),
        ("Unknown tool: sned", True),
        ("Error executing tool send: 1 validation error for sendArguments\ntimeout\n  Field required", True),
        ("Error executing tool send: 1 validation error for Receipt\nid\n  Field required", False),
        ("Step 2 failed: Input validation error: no id", False),
    ],
)
def test_only_an_sdks_own_words_prove_that_a_tool_never_ran(error, is_certain):
    assert (mcp_tools.never_ran(error), mcp_tools.leaves_doubt(error, {})) == (is_certain, False)


def test_the_users_phrases_outrank_ours_and_doubt_outranks_refusal():
    assert mcp_tools.leaves_doubt("Queue STALLED", {}, unknown_on=["stalled"])
    assert not mcp_tools.leaves_doubt("Lock timeout", {}, refused_on=["lock timeout"])
    assert mcp_tools.leaves_doubt("Stalled: no quota", {}, unknown_on=["stalled"], refused_on=["quota"])


def test_only_text_blocks_have_words():
    content = [{"type": "text", "text": "a"}, {"type": "image", "data": "AA=="}, None, {"text": "b"}]

    assert (mcp_tools.text_of({"content": content}), mcp_tools.text_of({"content": 7})) == ("a\nb", "")


def test_any_tools_name_makes_an_effects_name_and_a_summary():
    assert [mcp_tools.effect_name(name) for name in ("a\nb", "")] == ["a?b", "?"]
    assert len(mcp_tools.effect_name("x" * 500)) == 200
    assert mcp_tools.summary("tracker", "createIssue_draft") == "Create issue draft on tracker"
