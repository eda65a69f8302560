"""Guards the tools of an agent's `mcp_servers` in the OpenAI Agents SDK."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from agents import UserError
from agents.mcp import MCPServer, MCPUtil
from agents.tool_context import ToolContext
from mcp.types import CallToolResult, Tool

from safepoint._adapters.mcp_calls import McpCall
from safepoint._declare import mcp_tools
from safepoint._declare.signatures import Arguments
from safepoint._errors import NotApplied
from safepoint._runtime.session import Session

# Set inside `run_agent`. Given the context of a call that is about to be made, it gives the run and a place.
placing: ContextVar[Callable[[Any], tuple[Session, str]] | None] = ContextVar(
    "safepoint.openai_agents.placing", default=None
)
_next: ContextVar[tuple[MCPServer, Tool, ToolContext[Any]] | None] = ContextVar(
    "safepoint.openai_agents.mcp", default=None
)
_invoke = MCPUtil.invoke_mcp_tool


@wraps(_invoke)
async def _invoke_guarded(server: MCPServer, tool: Tool, context: Any, *given: Any, **named: Any) -> Any:
    is_guarded = placing.get() is not None and isinstance(context, ToolContext)
    if is_guarded and not isinstance(server.call_tool, _Guarded):
        # Here the arguments are not parsed yet, and the result will have lost its `isError`.
        server.call_tool = _Guarded(server)  # type: ignore[method-assign]
    token = _next.set((server, tool, context) if is_guarded else None)
    try:
        return await _invoke(server, tool, context, *given, **named)
    finally:
        _next.reset(token)


# Every agent's MCP tools are called through it. Nothing else shows us an agent that a tool starts by itself.
MCPUtil.invoke_mcp_tool = staticmethod(_invoke_guarded)  # type: ignore[method-assign]


class _Guarded:
    """In the place of a server's `call_tool`. Outside a run it adds nothing."""

    def __init__(self, server: Any) -> None:
        self._server, self._call_tool = server, server.call_tool
        self._writes = self._retries = 0

    async def __call__(self, tool_name: str, arguments: Arguments | None, *rest: Any, **options: Any) -> Any:
        about, place_of = _next.get(), placing.get()
        if about is None or place_of is None or about[0] is not self._server:
            return await self._call_tool(tool_name, arguments, *rest, **options)
        _next.set(None)
        tool, context = about[1].model_dump(by_alias=True), about[2]
        session, place = place_of(context)
        missing = set(tool.get("inputSchema", {}).get("required") or ()) - (arguments or {}).keys()

        async def send(given: Arguments) -> Any:
            try:
                with self._without_retries(call.is_write):
                    return await self._call_tool(tool_name, given, *rest, **options)
            except UserError as error:
                # The SDK checks that before it sends, and raises the same class when a connection is lost.
                # It gets the words in which a server says that its tool never ran.
                if missing and "missing required parameters" in str(error):
                    return call.refused(NotApplied(f"Input validation error: {error}"))
                raise

        async def neighbours() -> list[str]:
            servers = [self._server, *(context.agent.mcp_servers if context.agent else ())]
            return [each.name for server in servers for each in server.cached_tools or ()]

        call = _Call(session, place, self._name, tool_name, send)
        return await call.make(tool, arguments or {}, neighbours)

    @property
    def _name(self) -> str:
        """One that the SDK made up holds a command or an address, and perhaps a password."""
        kind, is_made_up, _ = str(self._server.name).partition(": ")
        own = getattr(getattr(self._server, "session", None), "server_info", None)
        return str(own.name) if is_made_up and own else kind

    @contextmanager
    def _without_retries(self, is_write: bool) -> Iterator[None]:
        """With `max_retry_attempts`, the SDK would send a write again after its timeout."""
        if not (is_write and (self._writes or getattr(self._server, "max_retry_attempts", 0))):
            yield
            return
        if not self._writes:
            self._retries, self._server.max_retry_attempts = self._server.max_retry_attempts, 0
        self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1
            if not self._writes:
                self._server.max_retry_attempts = self._retries


class _Call(McpCall):
    def error_in(self, outcome: Any) -> str | None:
        result = {} if isinstance(outcome, Exception) else self.stored(outcome)
        return mcp_tools.text_of(result) if result.get("isError") else None

    def stored(self, result: Any) -> Any:
        return result.model_dump(mode="json", by_alias=True, exclude_none=True)

    def restored(self, stored: Any) -> Any:
        return CallToolResult.model_validate(stored)

    def said(self, text: str, *, is_error: bool = False) -> Any:
        return self.restored({"content": [{"type": "text", "text": text}], "isError": is_error})

    def refused(self, refusal: NotApplied) -> Any:
        return self.said(str(refusal), is_error=True)
