"""Runs a pydantic-ai agent inside a run. Needs the `pydantic-ai` extra."""

from collections.abc import AsyncIterable, Sequence
from typing import Any, TypeVar, cast

from pydantic_ai import (
    AgentRunResult,
    AgentRunResultEvent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelRetry,
    RunContext,
    ToolFailed,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.messages import (
    AgentStreamEvent,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    UserContent,
    UserPromptPart,
)

from safepoint._adapters.conversation import Conversation, key_for, run_of
from safepoint._adapters.deps import Deps
from safepoint._adapters.mcp_overrides import Overrides, treating
from safepoint._adapters.pydantic_guard import Asker, Guard, not_run_here
from safepoint._adapters.pydantic_results import dumped
from safepoint._adapters.stream import Stream
from safepoint._declare.options import Key
from safepoint._drivers import AWAITING, BLOCKING, Driver, drive
from safepoint._errors import UsageError
from safepoint._runtime import context
from safepoint._runtime.run import AsyncRun, Run
from safepoint._runtime.streaming import Emit

__all__ = ["run_agent", "run_agent_sync", "stream_agent"]

T = TypeVar("T")

_REFUSE = "If nothing has changed yet, raise safepoint.NotApplied, or name this class in not_applied_on=."
_ASK_FIRST = "Raise it in a tool that then calls the effect, or give the effect needs_approval=."
_ADVICE: dict[type[BaseException], str] = {
    ModelRetry: _REFUSE,
    ToolFailed: _REFUSE,
    SkipToolExecution: _REFUSE,
    ApprovalRequired: _ASK_FIRST,
    CallDeferred: _ASK_FIRST,
}


async def run_agent(
    run: Run | AsyncRun | RunContext[Any],
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> AgentRunResult[T]:
    """`agent.run(prompt, **options)`, which on resume goes on from the model's last reply."""
    return await _converse(AWAITING, run_of(run), agent, prompt, key, briefing, mcp_tools, options)


def run_agent_sync(
    run: Run | RunContext[Any],
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> AgentRunResult[T]:
    """As `run_agent`, through `agent.run_sync`."""
    return drive(_converse(BLOCKING, run_of(run), agent, prompt, key, briefing, mcp_tools, options))


def stream_agent(
    run: Run | AsyncRun | RunContext[Any],
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> Stream[AgentStreamEvent | AgentRunResultEvent[T], AgentRunResult[T]]:
    """As `run_agent`, with the events of `agent.run_stream_events`. The last one has the result."""
    own = run_of(run)
    if options.get("event_stream_handler") is not None:
        raise UsageError("stream_agent cannot take event_stream_handler=. Read its events, or use run_agent.")

    async def converse(emit: Emit) -> AgentRunResult[T]:
        async def handle(_: RunContext[Any], events: AsyncIterable[AgentStreamEvent]) -> None:
            async for event in events:
                await emit(event)

        streamed = options | {"event_stream_handler": handle}
        return await _converse(AWAITING, own, agent, prompt, key, briefing, mcp_tools, streamed)

    return Stream(own._session, converse, last=AgentRunResultEvent)


async def _converse(
    io: Driver,
    run: Run | AsyncRun,
    agent: AbstractAgent[Any, T],
    prompt: Any,
    key: Key | None,
    briefing: bool,
    mcp_tools: Overrides | None,
    options: dict[str, Any],
) -> AgentRunResult[T]:
    deps = Deps(options.get("deps"), agent.deps_type)
    conversation = Conversation(run, key_for(run, key), briefing=briefing, deps=deps)
    for name in ("deferred_tool_results", "conversation"):
        if options.get(name) is not None:
            raise UsageError(f"run_agent restores the history itself, so it cannot take {name}=.")
    await conversation.load(io, _users_message, has_history=options.get("message_history") is not None)
    start, stored = {"user_prompt": prompt}, None
    if conversation.reply is not None:
        # The reply is served again, and not left in the history: a history that ends in a final answer
        # makes pydantic-ai ask the model for another.
        *history, stored = ModelMessagesTypeAdapter.validate_python(
            [*conversation.messages, conversation.reply]
        )
        # pydantic-ai refuses a run_id that is already in the history.
        start = {"message_history": history, "run_id": None}
    elif conversation.messages:
        start["message_history"] = ModelMessagesTypeAdapter.validate_python(conversation.messages)
    guard = Guard(conversation, cast(ModelResponse | None, stored))
    capabilities = [guard, *(options.get("capabilities") or ()), Asker(conversation)]
    if run._session.thread is not None and options.get("message_history") is None and conversation.messages:
        # pydantic-ai adds a system prompt only to an empty history, and the turn that had it may be erased.
        capabilities.append(ReinjectSystemPrompt(id=None))
    arguments: dict[str, Any] = options | start | {"capabilities": capabilities}
    with treating(mcp_tools), conversation.held(), context.explaining(_ADVICE):
        await conversation.restore(io, "deps")
        result = agent.run_sync(**arguments) if io.blocks else await agent.run(**arguments)
        if isinstance(paused := result.output, DeferredToolRequests):
            raise not_run_here([*paused.calls, *paused.approvals][0].tool_name)
        await conversation.close(io, lambda: dumped(result.all_messages(), "the conversation"))
        return cast(AgentRunResult[T], result)


def _users_message(text: str) -> Any:
    return dumped([ModelRequest([UserPromptPart(text)])], "a message")[0]
