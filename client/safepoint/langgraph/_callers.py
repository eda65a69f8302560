"""Finds the graph or the tool that LangGraph is starting. No checkpointer or callback is given it."""

import inspect
from collections.abc import Iterator
from types import FrameType

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.pregel import Pregel
from langgraph.types import Command

from safepoint._errors import UsageError
from safepoint._runtime.context import here
from safepoint.langgraph._places import tasks_here

_STREAMS = {Pregel.stream.__code__, Pregel.astream.__code__}
_INVOKES = {Pregel.invoke.__code__, Pregel.ainvoke.__code__}


def starting_graph() -> FrameType | None:
    """For `on_chain_start`: the graph's frame, if what starts is a graph."""
    for frame in _stack():
        if not _module(frame).startswith(("safepoint.", "langchain_core.callbacks.")):
            return frame if frame.f_code in _STREAMS else None
    return None


def starting_tool() -> BaseTool | None:
    """For `on_tool_start`: the tool, if it is awaited."""
    for frame in _stack():
        if not _module(frame).startswith(("safepoint.", "langchain_core.callbacks.")):
            return frame.f_locals["self"] if frame.f_code is BaseTool.arun.__code__ else None
    return None


def refuse_raw_stream(config: RunnableConfig) -> None:
    """A run's own code that streams a thread would give it the input again at each resume."""
    place = here()
    if not place.session or place.effect or config.get("configurable", {}).get("checkpoint_ns"):
        return
    frames = _stack()
    if (stream := next((frame for frame in frames if frame.f_code in _STREAMS), None)) is None:
        return
    given = stream.f_locals["input"]
    if given is None or (isinstance(given, Command) and given.resume is not None) or tasks_here():
        return
    if not any(frame.f_code in _INVOKES or _module(frame).startswith(f"{__package__}.") for frame in frames):
        name = stream.f_code.co_name
        raise UsageError(
            f"graph.{name}() was called inside the run {place.session.key!r}, so a resume would add its "
            f"input to the thread twice. Write safepoint.langgraph.{name}(run, graph, input, config, ...), "
            "which takes the same stream_mode. A graph that keeps no thread needs no checkpointer."
        )


def _stack() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame := frame and frame.f_back:
        yield frame


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
