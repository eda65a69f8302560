"""Runs a pydantic-ai agent inside a run. Needs the `pydantic-ai` extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar, cast

from pydantic_ai import AgentRunResult, CallToolsNode, ModelRequestNode, RunContext, ToolFailed
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, UserContent, UserPromptPart

from safepoint import _context
from safepoint._conversation import Conversation
from safepoint._errors import NotApplied, UsageError
from safepoint._options import Key
from safepoint._run import AsyncRun, Run

__all__ = ["run_agent", "run_agent_sync"]

T = TypeVar("T")


async def run_agent(
    run: Run | AsyncRun,
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    key: Key = "conversation",
    briefing: bool = True,
    **options: Any,
) -> AgentRunResult[T]:
    """`agent.run(prompt, **options)`, which on resume goes on from the model's last reply."""
    with _arguments(Conversation(run, key, briefing=briefing), prompt, options) as arguments:
        return cast(AgentRunResult[T], await agent.run(**arguments))


def run_agent_sync(
    run: Run,
    agent: AbstractAgent[Any, T],
    prompt: str | Sequence[UserContent] | None = None,
    *,
    key: Key = "conversation",
    briefing: bool = True,
    **options: Any,
) -> AgentRunResult[T]:
    """As `run_agent`, through `agent.run_sync`."""
    with _arguments(Conversation(run, key, briefing=briefing), prompt, options) as arguments:
        return cast(AgentRunResult[T], agent.run_sync(**arguments))


@contextmanager
def _arguments(conversation: Conversation, prompt: Any, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name in ("deferred_tool_results", "conversation"):
        if options.get(name) is not None:
            raise UsageError(f"run_agent restores the history itself, so it cannot take {name}=.")
    start, stored = {"user_prompt": prompt}, None
    if conversation.reply is not None:
        # The reply is served again, and not left in the history: a history that ends in a final answer
        # makes pydantic-ai ask the model for another.
        *history, stored = ModelMessagesTypeAdapter.validate_python(
            [*conversation.messages, conversation.reply]
        )
        # pydantic-ai refuses a run_id that is already in the history.
        start = {"message_history": history, "run_id": None}
    guard = _Guard(conversation, cast(ModelResponse | None, stored))
    with conversation.held():
        yield options | start | {"capabilities": [guard, *(options.get("capabilities") or ())]}


class _Guard(AbstractCapability[Any]):
    def __init__(self, conversation: Conversation, stored: ModelResponse | None) -> None:
        self._conversation = conversation
        self._stored = stored

    def get_ordering(self) -> CapabilityOrdering:
        # Other capabilities have had their say on a stored reply already.
        return CapabilityOrdering(position="outermost")

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            if self._stored is None:
                *messages, reply = ModelMessagesTypeAdapter.dump_python(ctx.messages, mode="json")
                await self._conversation.save(messages, reply)
            self._stored = None
        elif isinstance(node, ModelRequestNode) and self._stored is None:
            self._conversation.require_answers([])
            if briefing := await self._conversation.briefing():
                node.request = replace(node.request, parts=[*node.request.parts, UserPromptPart(briefing)])
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> ModelResponse:
        return self._stored or cast(ModelResponse, await handler(request_context))

    async def wrap_tool_execute(self, ctx: RunContext[Any], *, args: Any, handler: Any, **_: Any) -> Any:
        unanswered: list[str] = []
        try:
            with _context.watching(unanswered):
                result = await handler(args)
        except Exception:
            self._conversation.require_answers(unanswered)
            raise
        self._conversation.require_answers(unanswered)
        return result

    async def on_tool_execute_error(self, ctx: RunContext[Any], *, error: Exception, **_: Any) -> Any:
        if isinstance(error, NotApplied):
            raise ToolFailed(str(error)) from error
        raise error
