"""LangGraph: a checkpointer that keeps threads in Safepoint, and a way to invoke a graph inside a run."""

import importlib.util

if importlib.util.find_spec("langgraph") is None:
    raise ModuleNotFoundError(
        "safepoint.langgraph needs LangGraph: install the `langgraph` extra.", name="langgraph"
    )

from safepoint.langgraph._invoking import ainvoke, invoke
from safepoint.langgraph._saver import SafepointSaver

__all__ = ["SafepointSaver", "ainvoke", "invoke"]
