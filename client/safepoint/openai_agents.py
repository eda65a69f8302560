"""Runs an agent of the OpenAI Agents SDK inside a run. Needs the `openai-agents` extra."""

import asyncio
import json
import warnings
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, cast

from agents import (
    Agent,
    Handoff,
    ItemHelpers,
    RunContextWrapper,
    RunHooks,
    RunItemStreamEvent,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    StreamEvent,
    ToolApprovalItem,
)
from agents.items import TResponseInputItem

from safepoint._adapters.conversation import Conversation, key_for, run_of
from safepoint._adapters.deps import Deps
from safepoint._adapters.mcp_overrides import Overrides, treating
from safepoint._adapters.openai_guard import Guard
from safepoint._adapters.openai_replies import StoredReply
from safepoint._adapters.openai_results import add_guardrails
from safepoint._adapters.stream import Stream
from safepoint._declare.options import Key
from safepoint._drivers import AWAITING
from safepoint._errors import UsageError
from safepoint._runtime.run import AsyncRun, Run
from safepoint._runtime.streaming import Emit

__all__ = ["run_agent", "run_agent_sync", "stream_agent"]

# Each keeps the history somewhere else, where a resumed run would add its last turn twice.
_OTHER_HISTORIES = ("session", "conversation_id", "previous_response_id", "auto_previous_response_id")


async def run_agent(
    run: Run | AsyncRun | RunContextWrapper[Any],
    agent: Agent[Any],
    prompt: str | list[TResponseInputItem],
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> RunResult:
    """`Runner.run(agent, prompt, **options)`, which on resume goes on from the model's last reply."""
    return cast(RunResult, await _converse(run_of(run), agent, prompt, key, briefing, mcp_tools, options))


def run_agent_sync(
    run: Run | RunContextWrapper[Any],
    agent: Agent[Any],
    prompt: str | list[TResponseInputItem],
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> RunResult:
    """As `run_agent`, blocking as `Runner.run_sync` does."""
    loop = _threads_loop()
    if loop.is_running():
        raise UsageError("run_agent_sync would block a running event loop. Await run_agent.")
    task = loop.create_task(
        run_agent(run, agent, prompt, key=key, briefing=briefing, mcp_tools=mcp_tools, **options)
    )
    try:
        return loop.run_until_complete(task)
    finally:
        # After Ctrl-C it would otherwise go on whenever the loop next runs.
        if task.cancel():
            loop.run_until_complete(asyncio.wait([task]))


def stream_agent(
    run: Run | AsyncRun | RunContextWrapper[Any],
    agent: Agent[Any],
    prompt: str | list[TResponseInputItem],
    *,
    key: Key | None = None,
    briefing: bool = True,
    mcp_tools: Overrides | None = None,
    **options: Any,
) -> Stream[StreamEvent, RunResultStreaming]:
    """As `run_agent`, with the events of `Runner.run_streamed`. After the last one, `.result` is set."""
    own = run_of(run)
    return Stream(
        own._session, lambda emit: _converse(own, agent, prompt, key, briefing, mcp_tools, options, emit)
    )


def _threads_loop() -> asyncio.AbstractEventLoop:
    """The same for every call, since the SDK's clients are tied to the loop that first used them."""
    with suppress(RuntimeError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if not (loop := asyncio.get_event_loop()).is_closed():
            return loop
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    return loop


async def _converse(
    run: Run | AsyncRun,
    agent: Agent[Any],
    prompt: Any,
    key: Key | None,
    briefing: bool,
    mcp_tools: Overrides | None,
    options: dict[str, Any],
    emit: Emit | None = None,
) -> Any:
    deps = Deps(options.get("context"))
    conversation = Conversation(run, key_for(run, key), briefing=briefing, deps=deps)
    for name in _OTHER_HISTORIES:
        if options.get(name) not in (None, False):
            raise UsageError(
                f"run_agent restores the history itself, so it cannot take {name}=. For a chat, give each "
                "turn's run the same thread=."
            )
    if not isinstance(prompt, str | list):
        raise UsageError(f"The prompt must be text or a list of input items, not {type(prompt).__name__}.")
    team = _team(agent)
    await conversation.load(AWAITING, _users_message, has_history=_has_history(prompt))
    for member in team.values():
        add_guardrails(member)
    config, hooks = options.get("run_config") or {}, options.get("hooks") or RunHooks()
    guard = Guard(conversation, team, config, hooks)
    if (reply := conversation.reply) is not None:
        if reply["agent"] not in team:
            await run._session.report_version_change(
                AWAITING,
                f"The stored conversation is with {reply['agent']!r}, an agent that is gone. Bring it back, "
                f"or approve to have {agent.name!r} take the conversation over.",
            )
        agent, prompt = team.get(reply["agent"], agent), list(conversation.messages)
        if reply["output"] is not None:
            guard.config.model = StoredReply(reply, guard.config)
    elif conversation.messages:
        prompt = [*conversation.messages, *ItemHelpers.input_to_new_input_list(prompt)]
    options = options | {"run_config": guard.config, "hooks": guard}
    with treating(mcp_tools), conversation.held(), guard.posted():
        await conversation.restore(AWAITING, "context")
        try:
            while True:
                result = await (
                    _relay(Runner.run_streamed(agent, prompt, **options), guard, emit)
                    if emit
                    else Runner.run(agent, prompt, **options)
                )
                guard.require_sound()
                if not result.interruptions:
                    await conversation.close(AWAITING, partial(result.to_input_list, mode="normalized"))
                    return result
                prompt = await _with_answers(conversation, result)
                # An agent that is used as a tool goes on past the guardrail, so its effects have no call.
                guard.owes_history = True
                # The state has the context.
                options.pop("context", None)
        finally:
            await conversation.settle()


def _users_message(text: str) -> Any:
    return {"role": "user", "content": text}


def _has_history(prompt: str | list[Any]) -> bool:
    """A prompt with anything that a model said is a history that the caller keeps."""
    return isinstance(prompt, list) and any(
        isinstance(item, dict) and item.get("role") not in ("user", "system", "developer") for item in prompt
    )


async def _relay(result: RunResultStreaming, guard: Guard, emit: Emit) -> RunResultStreaming:
    async with aclosing(cast(AsyncGenerator[StreamEvent, None], result.stream_events())) as events:
        try:
            async for event in events:
                is_output = isinstance(event, RunItemStreamEvent) and event.name == "tool_output"
                # The SDK words as a tool's error what is about to halt the run.
                if not (is_output and guard.is_unsound):
                    guard.caught_up.clear()
                    await emit(event)
                    guard.caught_up.set()
        except BaseException:
            # Closing the events would only wait for the agent to finish.
            if not result.is_complete:
                result.cancel()
            raise
    return result


async def _with_answers(conversation: Conversation, paused: RunResult | RunResultStreaming) -> RunState[Any]:
    state = paused.to_state()
    for call in paused.interruptions:
        if refusal := await conversation.refusal_of(call.name or "a tool", call.arguments or _details(call)):
            state.reject(call, rejection_message=refusal)
        else:
            state.approve(call)
    return state


def _details(call: ToolApprovalItem) -> str:
    """Of a call that has no arguments as such, like a shell's."""
    raw = call.raw_item
    return json.dumps(raw if isinstance(raw, dict) else raw.model_dump(exclude_none=True), default=str)


def _team(first: Agent[Any]) -> dict[str, Agent[Any]]:
    """Every agent that the conversation can be handed to, by the name that it is stored under."""
    team, waiting = {first.name: first}, list(first.handoffs)
    while waiting:
        target = waiting.pop()
        # The SDK has no public way to a handoff's agent, short of carrying the handoff out.
        agent = (target._agent_ref and target._agent_ref()) if isinstance(target, Handoff) else target
        if not isinstance(agent, Agent):
            raise UsageError("A resumed run can follow only handoffs to an Agent, or made by handoff().")
        if agent.name not in team:
            team[agent.name] = agent
            waiting += agent.handoffs
        elif team[agent.name] is not agent:
            raise UsageError(f"Two agents are named {agent.name!r}, so a resumed run could not choose one.")
    return team
