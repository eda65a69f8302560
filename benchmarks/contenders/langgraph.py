"""LangGraph with its PostgresSaver, committing each node before the next starts."""

import contextlib
import itertools
import operator
import time
import uuid
from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

import psycopg
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, StateGraph
from psycopg.rows import dict_row

from benchmarks import shop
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


def _loop(graph: StateGraph, state: object, times: int) -> dict[str, Any]:
    # A plain edge is LangGraph's cheapest loop: a condition would be one more call at every node.
    looping = graph.add_edge(START, "node").add_edge("node", "node").compile(_saver)
    config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": times}
    with contextlib.suppress(GraphRecursionError):
        looping.invoke(state, config, durability="sync")
    return looping.get_state(config).values


def _extend(messages: list[Any], writes: Sequence[list[Any]]) -> list[Any]:
    return [*messages, *itertools.chain.from_iterable(writes)]


class _Conversation(TypedDict):
    messages: Annotated[list[Any], operator.add]


class _DeltaConversation(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_extend)]


def converse(messages: list[Any], deltas: bool) -> None:
    """One node, and so one checkpoint, for each message."""
    state = _DeltaConversation if deltas else _Conversation
    graph = StateGraph(state).add_node(
        "node", lambda so_far: {"messages": [messages[len(so_far["messages"])]]}
    )
    stored = _loop(graph, {"messages": []}, len(messages))["messages"]
    # DeltaChannel turns messages into LangChain's classes.
    assert [dict(message)["content"] for message in stored] == [message["content"] for message in messages]


class _Order(TypedDict, total=False):
    url: str
    total: int
    cents: int


def refunds(url: str, order_urls: list[str]) -> None:
    connect(url)
    nodes = [
        ("read", lambda order: {"total": shop.read_total(order["url"])}),
        ("plan", lambda order: {"cents": shop.plan(order["url"], order["total"])}),
        ("refund", lambda order: shop.refund(order["url"], order["cents"])),
    ]
    graph = StateGraph(_Order).add_sequence(nodes).add_edge(START, "read").compile(_saver)

    def job(order_url: str) -> str:
        config = {"configurable": {"thread_id": order_url}}
        graph.invoke(None if graph.get_state(config).next else {"url": order_url}, config, durability="sync")
        return "completed"

    shop.work_on(order_urls, job)
