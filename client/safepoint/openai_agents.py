"""Runs an agent of the OpenAI Agents SDK inside a run. Needs the `openai-agents` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from agents import Agent, Handoff, Model, ModelResponse, RunConfig, RunHooks, Runner, RunResult, Usage
from agents.items import TResponseInputItem
from agents.run_config import CallModelData, ModelInputData, ToolErrorFormatterArgs
from openai.types.responses import Response

from safepoint import _context
from safepoint._conversation import Conversation
from safepoint._drivers import AWAITING
from safepoint._errors import DecodeError, NotApplied, SafepointError, UsageError
from safepoint._options import Key
from safepoint._run import AsyncRun, Run

__all__ = ["run_agent", "run_agent_sync"]

# Each keeps the history somewhere else, where a resumed run would add its last turn twice.
_OTHER_HISTORIES = ("session", "conversation_id", "previous_response_id", "auto_previous_response_id")


async def run_agent(
    run: Run | AsyncRun,
    agent: Agent[Any],
    prompt: str | list[TResponseInputItem],
    *,
    key: Key = "conversation",
    briefing: bool = True,
    **options: Any,
) -> RunResult:
    """`Runner.run(agent, prompt, **options)`, which on resume goes on from the model's last reply."""
    with _arguments(Conversation(run, key, briefing=briefing), agent, prompt, options) as arguments:
        return await Runner.run(**arguments)


def run_agent_sync(
    run: Run,
    agent: Agent[Any],
    prompt: str | list[TResponseInputItem],
    *,
    key: Key = "conversation",
    briefing: bool = True,
    **options: Any,
) -> RunResult:
    """As `run_agent`, through `Runner.run_sync`."""
    with _arguments(Conversation(run, key, briefing=briefing), agent, prompt, options) as arguments:
        return Runner.run_sync(**arguments)


@contextmanager
def _arguments(
    conversation: Conversation, agent: Agent[Any], prompt: Any, options: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    for name in _OTHER_HISTORIES:
        if options.get(name) not in (None, False):
            raise UsageError(f"run_agent restores the history itself, so it cannot take {name}=.")
    if not isinstance(prompt, str | list):
        raise UsageError(f"The prompt must be text or a list of input items, not {type(prompt).__name__}.")
    team = _team(agent)
    guard = _Guard(conversation, team, options.get("run_config") or {}, options.get("hooks") or RunHooks())
    if (reply := conversation.reply) is not None:
        if reply["agent"] not in team:
            raise DecodeError(f"The stored conversation is with {reply['agent']!r}, an agent that is gone.")
        agent, prompt = team[reply["agent"]], list(conversation.messages)
        guard.config.model = _StoredReply(reply, guard.config)
    with conversation.held(), _context.watching(guard.unanswered):
        yield options | {"starting_agent": agent, "input": prompt, "run_config": guard.config, "hooks": guard}
        guard.require_sound()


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


class _StoredReply(Model):
    """Answers one request, and then gives way to the real model."""

    def __init__(self, reply: dict[str, Any], config: RunConfig) -> None:
        self._reply, self._config, self._real_model = reply, config, config.model

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        self._config.model = self._real_model
        # Unvalidated, as the OpenAI client builds them: providers leave out required fields.
        output = Response.construct(output=self._reply["output"]).output
        return ModelResponse(output, Usage(), self._reply["id"])

    def stream_response(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError("run_agent does not stream.")


class _Guard(RunHooks[Any]):
    def __init__(
        self,
        conversation: Conversation,
        team: dict[str, Agent[Any]],
        config: RunConfig | dict[str, Any],
        hooks: RunHooks[Any],
    ) -> None:
        self._conversation, self._team, self._hooks = conversation, team, hooks
        self._given = RunConfig(**config) if isinstance(config, dict) else config
        self.config = replace(
            self._given, call_model_input_filter=self._model_input, tool_error_formatter=self._tool_error
        )
        self.unanswered: list[str] = []
        self._is_replaying = conversation.reply is not None
        self._asked: list[Any] = []
        self._briefing: str | None = None
        self._before_briefing: list[Any] | None = None
        self._failure: SafepointError | None = None
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(_Guard):
                setattr(self, name, getattr(hooks, name))

    def require_sound(self) -> None:
        self._conversation.require_answers(self.unanswered)
        if self._failure:
            raise self._failure

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        # First, since the user's hook may reject the reply by raising.
        await self._hooks.on_llm_end(context, agent, response)
        if not self._is_replaying:
            output = [
                item.model_dump(mode="json", by_alias=True, exclude_unset=True) for item in response.output
            ]
            reply = {"agent": agent.name, "id": response.response_id, "output": output}
            await self._conversation.save(self._asked, reply)
        self._is_replaying = False

    async def _model_input(self, data: CallModelData[Any]) -> ModelInputData:
        if self._team.get(data.agent.name) is not data.agent:
            # An agent that is used as a tool inherits the config, but has a conversation of its own.
            self._conversation.require_answers([])
        elif not self._is_replaying:
            self.require_sound()
            self._asked = data.model_data.input
            data = replace(data, model_data=replace(data.model_data, input=await self._briefed(self._asked)))
        their_filter = self._given.call_model_input_filter
        filtered: ModelInputData = await AWAITING.resolve(
            their_filter(data) if their_filter else data.model_data
        )
        return filtered

    async def _briefed(self, items: list[Any]) -> list[Any]:
        """The SDK forgets what a filter adds, so the briefing is put back in its place on every turn."""
        self._briefing = self._briefing or await self._conversation.briefing()
        if self._briefing is None:
            return list(items)
        before = self._before_briefing
        if before is None or items[: len(before)] != before:
            before = self._before_briefing = items
        return [*before, {"role": "user", "content": self._briefing}, *items[len(before) :]]

    async def _tool_error(self, failure: ToolErrorFormatterArgs[Any]) -> str | None:
        refusal = str(failure.error) if isinstance(failure.error, NotApplied) else None
        if refusal is None and isinstance(failure.error, SafepointError):
            # The SDK would swallow it here. It may hide an applied effect, so the model must not go on.
            self._failure = self._failure or failure.error
        their_formatter = self._given.tool_error_formatter
        message: str | None = await AWAITING.resolve(their_formatter(failure)) if their_formatter else None
        return refusal if message is None else message
