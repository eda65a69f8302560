"""What a server's answer says of a write."""

import pytest

from safepoint._declare.mcp_options import Settings


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("Invalid arguments for tool send: []", "NOT_RUN"),
        ("Invalid structured content for tool send: []", "UNKNOWN"),
        ("Tool send has an output schema but no structured content was provided", "UNKNOWN"),
    ],
)
@pytest.mark.slow
def test_older_typescript_servers_give_one_code_before_the_tool_and_after_it(said, verdict):
    from mcp.types import INVALID_PARAMS, ErrorData, JSONRPCError

    from safepoint._guard import calls, link, transports

    error = ErrorData(code=INVALID_PARAMS, message=f"MCP error -32602: {said}")
    message = JSONRPCError(jsonrpc="2.0", id=1, error=error)
    answer = link.Answer(message, transports.Command(["node"]).fate(message))

    assert calls.judge(answer, {}, Settings())[0].name == verdict
