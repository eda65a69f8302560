"""Guards the tools of pydantic-ai's `MCPToolset`, through its `process_tool_call` hook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any

from pydantic_ai import CombinedToolset, ModelRetry, RunContext, ToolFailed

from safepoint._adapters.mcp_calls import McpCall, Numbers
from safepoint._adapters.pydantic_results import given_again, outcome_of
from safepoint._declare.signatures import Arguments
from safepoint._errors import NotApplied
from safepoint._runtime.session import Session

# The run, and what names the next call of the tool that the code is in.
_spot: ContextVar[tuple[Session, Callable[[str], str]] | None] = ContextVar(
    "safepoint.pydantic_ai.mcp", default=None
)


@contextmanager
def guarding(session: Session, call: str) -> Iterator[None]:
    """Around a tool call. The calls of an agent that the tool runs by itself are numbered within it."""
    token = _spot.set((session, partial(Numbers().place, call)))
    try:
        yield
    finally:
        _spot.reset(token)


def _mcp_toolsets(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    # It needs an extra, and an agent that has such a toolset has imported it.
    if mcp := sys.modules.get("pydantic_ai.mcp"):
        tree.apply(lambda leaf: leaves.append(leaf) if isinstance(leaf, mcp.MCPToolset) else None)
    return leaves


_call_tool = CombinedToolset.call_tool


@wraps(_call_tool)
async def _call_hooked_tool(self: CombinedToolset[Any], *given: Any, **named: Any) -> Any:
    if _spot.get():
        for toolset in _mcp_toolsets(self):
            _hook(toolset)
    return await _call_tool(self, *given, **named)


# Every agent's tools are called through it. Nothing else shows us an agent that a tool starts by itself.
CombinedToolset.call_tool = _call_hooked_tool  # type: ignore[method-assign]


def _hook(toolset: Any) -> None:
    theirs = toolset.process_tool_call
    # A copy of a toolset has the hook of its original.
    toolset.process_tool_call = _Hook(toolset, theirs.theirs if isinstance(theirs, _Hook) else theirs)


class _Hook:
    """It goes beneath the user's own, and so sees what is really sent. Outside a run it adds nothing."""

    def __init__(self, toolset: Any, theirs: Any) -> None:
        self._toolset, self.theirs = toolset, theirs

    async def __call__(self, ctx: RunContext[Any], call_tool: Any, name: str, args: Arguments) -> Any:
        guarded = partial(self._call, ctx, call_tool)
        return await (self.theirs(ctx, guarded, name, args) if self.theirs else guarded(name, args))

    async def _call(
        self, ctx: RunContext[Any], call_tool: Any, name: str, args: Arguments, **options: Any
    ) -> Any:
        if (spot := _spot.get()) is None:
            return await call_tool(name, args, **options)
        session, place, toolset = spot[0], spot[1](name), self._toolset
        listed = (tool.model_dump(by_alias=True) for tool in await toolset.list_tools() if tool.name == name)
        server = toolset.id or getattr(getattr(toolset, "server_info", None), "name", "an unnamed server")
        call = _Call(session, place, server, name, partial(call_tool, name, **options))
        return await call.make(next(listed, {}), args, partial(_tool_names, ctx))


async def _tool_names(ctx: RunContext[Any]) -> list[str]:
    toolsets = _mcp_toolsets(ctx.tool_manager.toolset) if ctx.tool_manager else []
    return [tool.name for each in toolsets if each.is_running for tool in await each.list_tools()]


class _Call(McpCall):
    def error_in(self, outcome: Any) -> str | None:
        from fastmcp.exceptions import ToolError

        # A protocol error becomes a ModelRetry too, and is then its cause.
        is_worded = isinstance(outcome, ModelRetry | ToolFailed)
        error = (outcome.__cause__ or ToolError()) if is_worded else outcome
        return str(outcome) if isinstance(error, ToolError) else None

    def stored(self, result: Any) -> Any:
        return outcome_of(self.tool, self.key, result)

    def restored(self, stored: Any) -> Any:
        return given_again(stored)

    def said(self, text: str) -> Any:
        return text

    def refused(self, refusal: NotApplied) -> Any:
        raise ToolFailed(str(refusal)) from refusal
