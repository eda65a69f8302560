"""LangGraph with its PostgresSaver, committing each node before the next starts."""

import contextlib
import time
import uuid
from typing import TypedDict

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph
from psycopg.rows import dict_row

from benchmarks.stage import gaps_ms

_saver: PostgresSaver


class _Text(TypedDict):
    text: str


def connect(url: str) -> None:
    global _saver
    # As `from_conn_string` connects: no pool to go through, and every statement prepared.
    _saver = PostgresSaver(psycopg.connect(url, autocommit=True, prepare_threshold=0, row_factory=dict_row))
    _saver.setup()


def steps(texts: list[str]) -> list[float]:
    moments: list[float] = []

    def node(state: _Text) -> _Text:
        moments.append(time.perf_counter())
        return {"text": texts[len(moments) % len(texts)]}

    _loop(StateGraph(_Text).add_node(node), {"text": ""}, len(texts) + 1)
    return gaps_ms(moments)


def _loop(graph: StateGraph, state: object, times: int) -> None:
    # A plain edge is LangGraph's cheapest loop: a condition would be one more call at every node.
    looping = graph.add_edge(START, "node").add_edge("node", "node").compile(_saver)
    config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": times}
    with contextlib.suppress(GraphRecursionError):
        looping.invoke(state, config, durability="sync")
