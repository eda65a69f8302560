"""Runs a graph inside a run, to its end, however often the run is interrupted."""

import copy
from collections.abc import AsyncGenerator, Generator
from typing import Any, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import is_invalid_resume
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt

from safepoint._adapters.mcp_overrides import Overrides, treating
from safepoint._declare import options
from safepoint._declare.options import Key
from safepoint._drivers import AWAITING, BLOCKING, Driver, drive
from safepoint._errors import DecodeError, UsageError
from safepoint._http.api import Request
from safepoint._runtime import replay, streaming
from safepoint._runtime.context import explaining, here, watching, within
from safepoint._runtime.run import AsyncRun, Run
from safepoint.langgraph import _chunks, _guards, _nodes
from safepoint.langgraph._askers import Askers
from safepoint.langgraph._chunks import Reader, StreamOptions
from safepoint.langgraph._mcp_tools import McpTools
from safepoint.langgraph._places import Places
from safepoint.langgraph._questions import LookAgain, Questions
from safepoint.langgraph._runtime_context import RuntimeContext
from safepoint.langgraph._subgraph_order import SubgraphOrder
from safepoint.langgraph._turns import Turn

Graph = Pregel[Any, Any, Any, Any]


def invoke(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    key: Key | None = None,
    context: Any = None,
    mcp_tools: Overrides | None = None,
) -> Any:
    """Give `input` to the graph once, continue it if it was cut short, or return its output again.

    The thread is the config's `thread_id`, or else the run's `thread`, or else its key. Each further call on
    one thread in one run needs its own `key`. An `interrupt()` becomes a question, and halts the run until it
    has an answer.
    """
    return drive(_last_values(_prepare(BLOCKING, run, graph, input, config, key, context, mcp_tools, None)))


async def ainvoke(
    run: AsyncRun,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    key: Key | None = None,
    context: Any = None,
    mcp_tools: Overrides | None = None,
) -> Any:
    """As `invoke`, awaited."""
    return await _last_values(_prepare(AWAITING, run, graph, input, config, key, context, mcp_tools, None))


def stream(
    run: Run,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    key: Key | None = None,
    context: Any = None,
    mcp_tools: Overrides | None = None,
    **options: Unpack[StreamOptions],
) -> Generator[Any, None, None]:
    """As `invoke`, yielding the chunks of `graph.stream`. A reader who stops early halts the run."""
    produce = _prepare(BLOCKING, run, graph, input, config, key, context, mcp_tools, options)
    return streaming.iterate(run._session, produce)


def astream(
    run: AsyncRun,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None = None,
    *,
    key: Key | None = None,
    context: Any = None,
    mcp_tools: Overrides | None = None,
    **options: Unpack[StreamOptions],
) -> AsyncGenerator[Any, None]:
    """As `stream`, for `async for`."""
    produce = _prepare(AWAITING, run, graph, input, config, key, context, mcp_tools, options)
    return streaming.aiterate(run._session, produce)


def _prepare(
    io: Driver,
    run: Run | AsyncRun,
    graph: Graph,
    input: Any,
    config: RunnableConfig | None,
    key: Key | None,
    context: Any,
    mcp_tools: Overrides | None,
    asked: StreamOptions | None,
) -> streaming.Producer:
    """A plain invocation is a stream of the graph's output, of which the last chunk is kept."""
    saver = _checked_saver(run, graph, input, config or {})
    shown: StreamOptions = (
        {"stream_mode": "values", "output_keys": graph.output_channels} if asked is None else asked
    )
    _chunks.check(shown)

    async def produce(emit: streaming.Emit) -> None:
        reader = Reader(run._session, graph, shown, emit)
        with treating(mcp_tools):
            await _invoke(io, run, graph, saver, input, config or {}, key, context, reader)

    return produce


async def _last_values(produce: streaming.Producer) -> Any:
    last = None

    async def keep(values: Any) -> None:
        nonlocal last
        last = values

    await produce(keep)
    return last


async def _invoke(
    io: Driver,
    run: Run | AsyncRun,
    graph: Graph,
    saver: BaseCheckpointSaver[Any],
    input: Any,
    config: RunnableConfig,
    key: Key | None,
    context: Any,
    reader: Reader,
) -> None:
    session = run._session
    session.require_live()
    session.skips_code = True
    settings = (graph.config or {}).get("configurable", {}) | config.get("configurable", {})
    thread = options.key_text("A thread_id", settings.get("thread_id", session.thread or run.key))
    name = thread if key is None else options.key_text("key", key)
    step = options.key_text("The key, with its prefix,", f"langgraph:{name}")
    if not session.take("step", step):
        raise UsageError(f"A graph was already invoked as {name!r} in this run. Give each call its own key=.")
    try:
        if ended := session.steps.get(step):
            session.replay.pass_by(replay.step(step))
            session.replay.pass_by(replay.UNPLACED)
            notes = Turn(session, io, saver, thread, step, ended["plan"]).notes
            await RuntimeContext(notes, context).require_intact(io)
            await reader.show_end(await _last_state(io, graph, ended))
            return
        plan = (await session.ask(io, Request(f"/runs/{run.id}/plan")))["replans"] if run.epoch > 1 else 0
        turn = Turn(session, io, saver, thread, step, plan)
        await _play(turn, graph, input, config, context, reader)
        while (last := await turn.load()) and (
            paused := _nodes.waiting(last.checkpoint) & graph.nodes.keys()
        ):
            # A breakpoint of a subgraph that could not be seen at the start. Resuming passes it.
            await session.report_version_change(
                io,
                f"The graph has paused in {min(paused)!r}, at checkpoint {last.checkpoint['id']}, with no "
                "question to ask. Call interrupt() in place of a breakpoint. Approving lets it go on.",
            )
            await _play(turn, graph, input, config, context, reader)
        ended = {"thread": thread, "checkpoint": last and last.checkpoint["id"], "plan": plan}
        await session.ask(io, session.request("steps", {"key": step, "result": ended}))
        session.steps[step] = ended
    except BaseException:
        session.give_back("step", step)
        raise


async def _play(
    turn: Turn, graph: Graph, input: Any, config: RunnableConfig, context: Any, reader: Reader
) -> None:
    session, io, start = turn.session, turn.io, await turn.start()
    places, effects = Places(session.replay, f"{turn.plan} {turn.key}"), _guards.Effects(session)
    await (kept := RuntimeContext(turn.notes, context)).require_intact(io)
    subgraphs = _nodes.Subgraphs(session)
    saver = _guards.guarded(turn.saver, session, turn.mark(start.base), places, effects, kept, subgraphs)
    questions, tool_nodes = Questions(turn.notes, io), _tool_nodes(graph)
    # An interrupted node runs again from its top.
    go_back = session.bookmark()

    async def advance(given: Any, checkpoint_id: str | None = None) -> tuple[list[Interrupt[Any]], Askers]:
        askers = Askers(session, questions.askers, {name for name, _ in tool_nodes})
        order = SubgraphOrder(turn.notes, io, askers)
        handlers = [_guards.HaltWatcher(session), *askers.handlers, *order.handlers]
        handlers += [subgraphs, _guards.Refusals(), McpTools(session, places, tool_nodes)]
        # The graph's own `copy` forgets the class of its state, in which a stream of version 2 gives values.
        watched = copy.copy(graph)
        watched.checkpointer, watched.config = saver, graph.with_config(callbacks=handlers).config
        settings = config.get("configurable", {}) | turn.config(checkpoint_id)["configurable"]
        with (
            within(session, lambda: [replay.step(turn.key), *places.here()]),
            watching(effects),
            explaining(_guards.ADVICE),
        ):
            return await reader.follow(
                io, watched, given, config | {"configurable": settings}, context
            ), askers

    if start.resumes:
        await _nodes.require_known(session, io, graph, start.resumes)
        session.replay.pass_by(replay.UNPLACED)
        places.resume()
        # A saved interrupt may have had its answer already, or may now be worded differently. So a resumed
        # graph first runs on until it says what it is waiting for.
        asked, askers = await advance(None)
    else:
        asked, askers = await advance(input, start.base if start.forks else None)
    while asked:
        interrupt, asker = askers.choose(asked[0])
        given: Command[Any] | None
        try:
            given = Command(resume={interrupt.id: await questions.answer(interrupt, asker)})
        except LookAgain:
            given = None
        go_back()
        try:
            asked, askers = await advance(given)
        except Exception as error:
            if not is_invalid_resume(error):
                raise
            questions.refused(interrupt, str(error))


def _graphs(graph: Graph) -> list[Any]:
    return [graph, *(inner for _, inner in graph.get_subgraphs(recurse=True))]


def _tool_nodes(graph: Graph) -> list[tuple[str, ToolNode]]:
    nodes = (node for each in _graphs(graph) for node in getattr(each, "nodes", {}).items())
    return [(name, node.bound) for name, node in nodes if isinstance(node.bound, ToolNode)]


async def _last_state(io: Driver, graph: Graph, ended: dict[str, Any]) -> Any:
    config: RunnableConfig = {
        "configurable": {"thread_id": ended["thread"], "checkpoint_id": ended["checkpoint"]}
    }
    state = graph.get_state(config) if io.blocks else await graph.aget_state(config)
    if state.metadata is None:
        raise DecodeError(f"The graph had finished, but thread {ended['thread']!r} no longer has its output.")
    return state.values


def _checked_saver(run: object, graph: Graph, input: Any, config: RunnableConfig) -> BaseCheckpointSaver[Any]:
    if not isinstance(run, Run | AsyncRun) or run._session is not here().session:
        raise UsageError("The first argument must be the run that this code is in.")
    if not isinstance(graph, Pregel) or not isinstance(graph.checkpointer, BaseCheckpointSaver):
        raise UsageError("The graph must be compiled with a checkpointer, such as SafepointSaver().")
    if input is None or (isinstance(input, Command) and input.resume is not None):
        raise UsageError("Pass the graph's input every time. When to resume it is worked out for you.")
    if config.get("configurable", {}).keys() & {"checkpoint_id", "checkpoint_map"}:
        raise UsageError("The config cannot name a checkpoint: a run goes on from its thread's latest.")
    # A resumed graph passes a breakpoint, and nothing shows whether it had stopped there or crashed.
    for each in _graphs(graph):
        if getattr(each, "interrupt_before_nodes", ()) or getattr(each, "interrupt_after_nodes", ()):
            raise UsageError("Nobody is asked at interrupt_before or interrupt_after. Call interrupt().")
    return graph.checkpointer
