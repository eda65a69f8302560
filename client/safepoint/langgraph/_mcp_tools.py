"""Guards the tools that `langchain.mcp` or `langchain-mcp-adapters` made, wherever a graph calls them."""

import functools
from collections import defaultdict
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeGuard

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import StructuredTool, ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolInvocationError, ToolNode

from safepoint._adapters.mcp_calls import McpCall, Numbers
from safepoint._adapters.mcp_overrides import Neighbours
from safepoint._errors import NotApplied
from safepoint._runtime.session import Session
from safepoint.langgraph._callers import starting_tool
from safepoint.langgraph._places import Places

_MAKERS = ("langchain.mcp.", "langchain_mcp_adapters.")

# The run, what names the next call of the tool that has just started, and the graph's other tools.
_next: ContextVar[tuple[Session, Callable[[], str], Neighbours] | None] = ContextVar(
    "safepoint.langgraph.mcp", default=None
)


class McpTools(BaseCallbackHandler):
    """A node or a middleware may get its tools from anywhere, so each is guarded as it starts."""

    raise_error = run_inline = True

    def __init__(self, session: Session, places: Places, tool_nodes: list[tuple[str, ToolNode]]) -> None:
        self._session, self._places, self._tool_nodes = session, places, tool_nodes
        self._by_task: dict[str, Numbers] = defaultdict(Numbers)

    def on_chain_start(self, *args: Any, **run: Any) -> None:
        # A node that is tried again makes the same calls, and not further ones.
        if any(tag.startswith("graph:step:") for tag in run.get("tags") or ()):
            self._by_task.pop(_task_of(run), None)

    def on_tool_start(self, *args: Any, **run: Any) -> None:
        if _is_mcp(tool := starting_tool()):
            _guard(tool)
            # Any other node may ask a model itself, and so has other ids when it runs again.
            is_stored = (run.get("metadata") or {}).get("langgraph_node") in dict(self._tool_nodes)
            spot = self._places.here(), run.get("tool_call_id") if is_stored else None, tool.name
            place = functools.partial(self._by_task[_task_of(run)].place, *spot)
            _next.set((self._session, place, self._tool_names))

    async def _tool_names(self) -> list[str]:
        return [
            each.name for _, node in self._tool_nodes for each in node.tools_by_name.values() if _is_mcp(each)
        ]


def _is_mcp(tool: object) -> TypeGuard[StructuredTool]:
    return isinstance(tool, StructuredTool) and _maker(tool.coroutine).startswith(_MAKERS)


def _maker(coroutine: object) -> str:
    return str(getattr(coroutine, "__module__", ""))


def _task_of(run: dict[str, Any]) -> str:
    return str((run.get("metadata") or {}).get("langgraph_checkpoint_ns"))


def _guard(tool: StructuredTool) -> None:
    """In place. Outside a run it adds nothing."""
    theirs: Any = tool.coroutine
    if getattr(theirs, "is_guarded", False):
        return
    metadata = tool.metadata or {}
    about = metadata.get("mcp", {})
    hints = about.get("tool", {}).get("annotations", metadata)
    annotations = {
        "readOnlyHint": hints.get("read_only_hint", hints.get("readOnlyHint")),
        "idempotentHint": hints.get("idempotent_hint", hints.get("idempotentHint")),
    }
    listed = {"annotations": annotations, "inputSchema": {"properties": tool.args}}
    server = about.get("server", {}).get("name", "an unnamed server")
    # The older package has LangGraph pass its runtime beside the model's arguments.
    injected = ["runtime"] if _maker(theirs).startswith(_MAKERS[1]) else []

    @functools.wraps(theirs)
    async def guarded(**arguments: Any) -> Any:
        if (spot := _next.get()) is None:
            return await theirs(**arguments)
        passed_on = {name: arguments.pop(name) for name in injected if name in arguments}
        call = _Call(spot[0], spot[1](), server, tool.name, lambda given: theirs(**passed_on, **given))
        return await call.make(listed, arguments, spot[2])

    vars(guarded)["is_guarded"] = True
    tool.coroutine = guarded
    if callable(handle := tool.handle_tool_error):
        tool.handle_tool_error = lambda error: str(error) if isinstance(error, _Refused) else handle(error)


class _Refused(ToolInvocationError):
    """By default a `ToolNode` tells the model only of this class."""

    def __init__(self, text: str) -> None:
        Exception.__init__(self, text)
        self.message = text


class _Call(McpCall):
    def error_in(self, outcome: Any) -> str | None:
        # A lost connection is worded as a tool's error too, and is then its cause.
        return str(outcome) if isinstance(outcome, ToolException) and outcome.__cause__ is None else None

    def wants_input(self, error: Exception) -> bool:
        return isinstance(error, GraphInterrupt)

    def stored(self, result: Any) -> Any:
        return {"content": result[0], "artifact": result[1]}

    def restored(self, stored: Any) -> Any:
        return stored["content"], stored["artifact"]

    def said(self, text: str) -> Any:
        # As blocks, like any answer of such a tool, since a node may read it.
        return [{"type": "text", "text": text}], None

    def refused(self, refusal: NotApplied) -> Any:
        raise _Refused(str(refusal))
