"""Guards the tools of an agent's `mcp_servers` in the OpenAI Agents SDK."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agents import UserError
from agents.mcp import MCPServer, MCPToolMetaContext
from mcp.types import CallToolResult

from safepoint._adapters.mcp_calls import McpCall
from safepoint._declare import mcp_tools
from safepoint._declare.signatures import Arguments
from safepoint._drivers import AWAITING
from safepoint._errors import NotApplied
from safepoint._runtime.session import Session

# Set inside `run_agent`. Given the context of a call that is about to be made, it gives the run and a place.
placing: ContextVar[Callable[[Any], tuple[Session, str]] | None] = ContextVar(
    "safepoint.openai_agents.placing", default=None
)
_next: ContextVar[MCPToolMetaContext | None] = ContextVar("safepoint.openai_agents.mcp", default=None)


def guard(server: MCPServer) -> None:
    """In place, as the SDK has no hook around a call. Outside a run it adds nothing."""
    if not isinstance(server.call_tool, _Guarded):
        guarded = _Guarded(server)
        server.tool_meta_resolver = guarded.resolve_meta
        server.call_tool = guarded  # type: ignore[method-assign]


class _Guarded:
    def __init__(self, server: Any) -> None:
        self._server, self._call_tool = server, server.call_tool
        self._their_resolver = server.tool_meta_resolver
        self._writes = self._retries = 0

    async def resolve_meta(self, about: MCPToolMetaContext) -> Any:
        """The SDK's last step before a call, and the only one that is told whose call it is."""
        meta = await AWAITING.resolve(self._their_resolver(about)) if self._their_resolver else None
        _next.set(about)
        return meta

    async def __call__(self, tool_name: str, arguments: Arguments | None, *rest: Any, **options: Any) -> Any:
        about, place_of = _next.get(), placing.get()
        if about is None or place_of is None:
            return await self._call_tool(tool_name, arguments, *rest, **options)
        _next.set(None)
        context: Any = about.run_context
        session, place = place_of(context)
        tools = self._server.cached_tools or await self._server.list_tools(context, context.agent)
        listed = (each.model_dump(by_alias=True) for each in tools if each.name == tool_name)
        tool: dict[str, Any] = next(listed, {})
        missing = set(tool.get("inputSchema", {}).get("required") or ()) - (arguments or {}).keys()

        async def send(given: Arguments) -> Any:
            try:
                with self._without_retries(call.is_write):
                    return await self._call_tool(tool_name, given, *rest, **options)
            except UserError as error:
                # The SDK checks that before it sends, and raises the same class when a connection is lost.
                if missing and "missing required parameters" in str(error):
                    return call.refused(NotApplied(str(error)))
                raise

        call = _Call(session, place, self._name, tool_name, send)
        return await call.make(tool.get("annotations"), arguments or {})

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
