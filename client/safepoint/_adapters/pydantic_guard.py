"""The capabilities that store a pydantic-ai conversation, and put its questions to a person."""

import json
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, cast

from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    CallToolsNode,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRequestNode,
    ModelRetry,
    RunContext,
    ToolDefinition,
    ToolDenied,
    ToolFailed,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailedError, ToolRetryError
from pydantic_ai.messages import (
    ModelResponse,
    ToolCallPart,
    UserPromptPart,
)

from safepoint._adapters.conversation import Conversation
from safepoint._adapters.pydantic_mcp import guarding
from safepoint._adapters.pydantic_results import dumped, given_again, outcome_of
from safepoint._errors import NotApplied, UsageError
from safepoint._http.api import Json
from safepoint._runtime import context


def not_run_here(tool: str) -> UsageError:
    return UsageError(
        f"The tool {tool} is external or deferred, so the agent would stop with no result for it. Write a "
        "tool that starts the work in an effect, and then returns `await run.wait_for(signal, key=...)`."
    )


@dataclass
class _Call:
    run_id: str | None
    unanswered: list[str] = field(default_factory=list)
    # It has done something to the agent's run that only running it again would repeat.
    must_run_again: bool = False


_call: ContextVar[_Call | None] = ContextVar("safepoint.pydantic_ai.call", default=None)


class Guard(AbstractCapability[Any]):
    def __init__(self, conversation: Conversation, stored: ModelResponse | None) -> None:
        self._conversation = conversation
        self._stored = stored
        self._tools: set[str] = set()

    def get_ordering(self) -> CapabilityOrdering:
        # Other capabilities have had their say on a stored reply already.
        return CapabilityOrdering(position="outermost")

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        if isinstance(node, CallToolsNode):
            if self._stored is None:
                *messages, reply = dumped(ctx.messages, "the conversation")
                called = {call.tool_name for call in node.model_response.tool_calls}
                await self._conversation.save(messages, reply, called & self._tools)
            else:
                await self._conversation.require_tools(self._tools)
            self._stored = None
        elif isinstance(node, ModelRequestNode) and self._stored is None:
            self._conversation.require_answers([])
            if briefing := await self._conversation.briefing():
                node.request = replace(node.request, parts=[*node.request.parts, UserPromptPart(briefing)])
        return node

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, handler: Any
    ) -> ModelResponse:
        self._tools = set(ctx.tools)
        return self._stored or cast(ModelResponse, await handler(request_context))

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> Any:
        try:
            return await handler()
        finally:
            await self._conversation.settle()

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        conversation = self._conversation
        name = conversation.call(call.tool_call_id, call.tool_name)
        if name in conversation.results:
            return given_again(conversation.results[name])
        # pydantic-ai's own tools, such as the one that loads a capability, work on the run itself.
        token = _call.set(state := _Call(ctx.run_id, must_run_again=tool_def.tool_kind is not None))
        conversation.begin(name)

        async def finish(outcome: Json) -> None:
            if not (state.must_run_again or ctx.pending_messages):
                await conversation.finish(name, outcome)

        try:
            with (
                context.watching(state.unanswered),
                conversation.inside(lambda: [name]),
                guarding(conversation.run._session, name),
            ):
                result = await handler(args)
        except Exception as error:
            conversation.require_answers(state.unanswered)
            if isinstance(error, ApprovalRequired | CallDeferred):
                conversation.defer(name)
            elif isinstance(error, ToolFailed | ToolFailedError):
                await finish({"failed": str(error)})
            elif isinstance(retry := error.__cause__ if type(error) is ToolRetryError else error, ModelRetry):
                await finish({"retry": retry.message})
            raise
        finally:
            _call.reset(token)
        conversation.require_answers(state.unanswered)
        await finish(outcome_of(call.tool_name, call.tool_call_id, result))
        return result

    async def before_output_validate(self, ctx: RunContext[Any], *, output: Any, **_: Any) -> Any:
        # Inside a tool, this is its `ctx.submit_output`.
        if (state := _call.get()) and ctx.run_id == state.run_id:
            state.must_run_again = True
        return output

    async def on_tool_execute_error(self, ctx: RunContext[Any], *, error: Exception, **_: Any) -> Any:
        if not isinstance(error, NotApplied):
            raise error
        raise (ModelRetry if isinstance(error.__cause__, ModelRetry) else ToolFailed)(str(error)) from error


class Asker(AbstractCapability[Any]):
    """Puts to a person the approvals and questions that the agent's own handlers have left."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        external = next((tool.name for tool in tool_defs if tool.kind == "external"), None)
        handlers = {type(each).handle_deferred_tool_calls for each in ctx.capabilities.values()}
        if external and handlers <= {cls.handle_deferred_tool_calls for cls in (AbstractCapability, Asker)}:
            raise not_run_here(external)
        return tool_defs

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        for call in requests.calls:
            if requests.kind(call.tool_call_id) != "question":
                raise not_run_here(call.tool_name)
        approvals: dict[str, Any] = {}
        for call in requests.approvals:
            refusal = await self._conversation.refusal_of(call.tool_name, _arguments_of(call))
            approvals[call.tool_call_id] = ToolDenied(refusal) if refusal else True
        answers = {
            call.tool_call_id: await self._conversation.ask(f"{call.tool_name} asks: {_arguments_of(call)}")
            for call in requests.calls
        }
        return requests.build_results(approvals=approvals, calls=answers)


def _arguments_of(call: ToolCallPart) -> str:
    return json.dumps(call.args_as_dict(), ensure_ascii=False, default=str)
