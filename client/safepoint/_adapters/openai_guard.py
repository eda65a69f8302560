"""The hooks that store a conversation of the OpenAI Agents SDK, and those of the agents it uses as tools."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from agents import (
    Agent,
    AgentHooks,
    FunctionTool,
    Handoff,
    ModelResponse,
    RunConfig,
    RunHooks,
    ToolOriginType,
)
from agents.run_config import CallModelData, ModelInputData, ToolErrorFormatterArgs
from agents.tool import get_function_tool_origin
from agents.tool_context import ToolContext

from safepoint._adapters.conversation import Conversation
from safepoint._adapters.deps import Deps
from safepoint._adapters.mcp_calls import Numbers
from safepoint._adapters.openai_local_tools import LocalTools
from safepoint._adapters.openai_mcp import placing
from safepoint._adapters.openai_replies import StoredReply, stored_form
from safepoint._adapters.openai_results import add_guardrails, entering, outcome_of
from safepoint._adapters.unanswered import Unanswered
from safepoint._drivers import AWAITING
from safepoint._errors import NotApplied, SafepointError
from safepoint._http.api import Json
from safepoint._runtime.context import watching
from safepoint._runtime.session import Session

_outermost: ContextVar["Guard | None"] = ContextVar("safepoint.openai_agents.guard", default=None)


class Guard(RunHooks[Any]):
    def __init__(
        self,
        conversation: Conversation,
        team: dict[str, Agent[Any]],
        config: RunConfig | dict[str, Any],
        hooks: RunHooks[Any],
    ) -> None:
        self._conversation, self._team, self._hooks = conversation, team, hooks
        self._local_tools = LocalTools(conversation.run._session, conversation)
        self._given = RunConfig(**config) if isinstance(config, dict) else config
        self.config = replace(
            self._given, call_model_input_filter=self._model_input, tool_error_formatter=self._tool_error
        )
        self._call: ContextVar[str | None] = ContextVar("safepoint.openai_agents.call", default=None)
        self.unanswered = Unanswered(self._locate_effect)
        self._is_replaying = conversation.reply is not None and conversation.reply["output"] is not None
        # The last reply has led to something that only the history that follows it can restore.
        self.owes_history = False
        self._asked: list[Any] = []
        self._briefing: str | None = None
        self._before_briefing: list[Any] | None = None
        self._failure: SafepointError | None = None
        # By call, the guards of the agents that are running as tools.
        self._subs: dict[str, _SubGuard] = {}
        self._mcp_calls = Numbers()
        # Clear while a stream's reader has an event in hand.
        self.caught_up = asyncio.Event()
        self.caught_up.set()
        for name in dir(RunHooks):
            if name.startswith("on_") and name not in vars(Guard):
                setattr(self, name, getattr(hooks, name))

    @contextmanager
    def posted(self) -> Iterator[None]:
        tokens = _outermost.set(self), entering.set(self._enter_tool), placing.set(self._place_mcp_call)
        try:
            with watching(self.unanswered), self._conversation.inside(self._places):
                yield
        finally:
            _outermost.reset(tokens[0])
            entering.reset(tokens[1])
            placing.reset(tokens[2])

    def _chain(self) -> list["Guard"]:
        """This guard, and those of the agents used as tools that the calling code is in."""
        sub = self._subs.get(self._call.get() or "")
        return [self, *sub._chain()] if sub else [self]

    def guard_of(self, context: Any, agent: Agent[Any]) -> "Guard | None":
        owners = [guard for guard in self._chain() if guard._owns(agent)]
        # An agent may use itself as a tool, and the end of that call is the caller's to store.
        if owners and isinstance(last := owners[-1], _SubGuard) and last.called_with is context:
            owners.pop()
        return owners[-1] if owners else None

    def _owns(self, agent: Agent[Any]) -> bool:
        return self._team.get(agent.name) is agent

    def _places(self) -> list[str]:
        return [call for guard in self._chain() if (call := guard._call.get())]

    def _locate_effect(self) -> list[str]:
        if (innermost := self._chain()[-1])._call.get() is None:
            innermost._local_tools.note_effect()
        return self._places()

    def _cut_short(self) -> list[str]:
        return self.unanswered

    def _may_store_results(self) -> bool:
        return True

    @property
    def is_unsound(self) -> bool:
        """Between a reply's tools and the next reply's, whether `require_sound` would raise."""
        return bool(self._failure or self._cut_short())

    def require_sound(self) -> None:
        self._conversation.require_answers(self._cut_short())
        if self._failure:
            raise self._failure

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        # First, since the user's hook may reject the reply by raising.
        await self._hooks.on_llm_end(context, agent, response)
        tools = {tool.name for tool in agent.tools} | {
            each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
            for each in agent.handoffs
        }
        if self._is_replaying:
            await self._conversation.require_tools(tools)
            await self._local_tools.require_unrepeated()
        else:
            reply = stored_form(agent, response)
            called = {item.get("name") for item in reply["output"]}
            await self._conversation.save(self._asked, reply, tools & called)
        self._is_replaying = False
        add_guardrails(agent)
        # The SDK runs ahead of its stream, and would start tools for a reader who has left.
        await asyncio.sleep(0)
        while not self.caught_up.is_set():
            await self.caught_up.wait()

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self.owes_history = True
        await self._hooks.on_handoff(context=context, from_agent=from_agent, to_agent=to_agent)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        if isinstance(context, ToolContext):
            self._conversation.begin(self._name(context))
        await self._hooks.on_tool_start(context, agent, tool)
        if not isinstance(tool, FunctionTool):
            await self._local_tools.begin(tool.name)
        elif (origin := get_function_tool_origin(tool)) and origin.type is ToolOriginType.AGENT_AS_TOOL:
            call = self._name(context)
            sub = self._subs[call] = _SubGuard(self, call, context)
            context.run_config = sub.config

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: Any) -> None:
        if not isinstance(tool, FunctionTool):
            self._local_tools.end(tool.name)
        await self._hooks.on_tool_end(context, agent, tool, result)
        session = self._conversation.run._session
        # A stream whose reader has left is being cancelled, and the SDK would log its halt as a fault.
        if not isinstance(context, ToolContext) or (session.halted and session.halted is session.stopping):
            return
        # Not `require_sound`: the effects of other calls may rightly be under way.
        self._conversation.require_answers([])
        call = self._name(context)
        if (sub := self._subs.get(call)) and sub._failure:
            self._failure = self._failure or sub._failure
        if not (isinstance(tool, FunctionTool) and self._may_store_results()):
            self._conversation.defer(call)
        elif not (self._failure or self.unanswered.where(lambda calls: call in calls)) and (
            outcome := outcome_of(context, agent, tool, result)
        ):
            await self._conversation.finish(call, outcome)

    def _name(self, context: ToolContext[Any]) -> str:
        return self._conversation.call(context.tool_call_id, context.tool_name)

    def _enter_tool(self, context: ToolContext[Any], agent: Agent[Any]) -> Json | None:
        if (guard := self.guard_of(context, agent)) is None:
            return None
        # The tool runs in a copy of this code's context.
        guard._call.set(call := guard._name(context))
        return guard._conversation.results.get(call)

    def _place_mcp_call(self, context: ToolContext[Any]) -> tuple[Session, str]:
        # The first tools of an agent that is used as a tool were built before it had the guardrail.
        if isinstance(context.agent, Agent):
            self._enter_tool(context, context.agent)
        # An agent that a tool runs by itself is asked again on resume, and its calls then have other ids.
        spot = self._places() or self._agent_calls() or self._name(context)
        return self._conversation.run._session, self._mcp_calls.place(spot, context.tool_name)

    def _agent_calls(self) -> list[str]:
        """The last reply's calls of agents as tools. After an approval, the code may be in any."""
        return sorted(call for call, sub in self._subs.items() if self._name(sub.called_with) == call)

    async def _before_model(self, data: CallModelData[Any]) -> CallModelData[Any]:
        if not self._owns(data.agent):
            # An agent that a tool runs may have been given the config, but has a conversation of its own.
            self._conversation.require_answers([])
        elif not self._is_replaying:
            self.require_sound()
            self._asked = data.model_data.input
            if self.owes_history or self._local_tools.have_begun:
                self.owes_history = False
                await self._conversation.save(self._asked, {"agent": data.agent.name, "output": None}, ())
            data = replace(data, model_data=replace(data.model_data, input=await self._briefed(self._asked)))
        return data

    async def _model_input(self, data: CallModelData[Any]) -> ModelInputData:
        data = await self._before_model(data)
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


class _SubGuard(Guard):
    """For one call of `agent.as_tool()`, which can be neither given a history nor started at another agent.

    So its stored replies are all served again, in order, and the SDK rebuilds the history from them.
    """

    def __init__(self, outer: Guard, call: str, context: ToolContext[Any]) -> None:
        conversation = Conversation(
            outer._conversation.run, f"agent in {call}", briefing=False, deps=Deps(None)
        )
        super().__init__(conversation, {}, outer._given, RunHooks())
        self.unanswered, self._place, self.called_with = outer.unanswered, call, context
        self._deps = Deps(context.context)
        self._deps.restore([])
        self._serve_next()

    def _serve_next(self) -> None:
        if reply := self._conversation.next_reply:
            self.config.model = StoredReply(reply, self.config)
        self._is_replaying = bool(reply)

    def _cut_short(self) -> list[str]:
        return self.unanswered.where(lambda calls: self._place in calls)

    def _may_store_results(self) -> bool:
        # A change to the context is stored only when the outer call ends. Until then its tool must run again.
        return not self._deps.changes()

    async def _before_model(self, data: CallModelData[Any]) -> CallModelData[Any]:
        if not self._team:
            self._adopt(data.agent)
        if self._owns(data.agent):
            self.require_sound()
        else:
            self._conversation.require_answers([])
        return data

    def _adopt(self, agent: Agent[Any]) -> None:
        self._team[agent.name] = agent
        if not isinstance(agent.hooks, _Forwarder):
            agent.hooks = _Forwarder(agent.hooks or AgentHooks())

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if self._is_replaying:
            await self._conversation.settle()
            self._conversation.advance()
        await super().on_llm_end(context, agent, response)
        self._serve_next()

    async def on_handoff(self, context: Any, from_agent: Agent[Any], to_agent: Agent[Any]) -> None:
        self._adopt(to_agent)


class _Forwarder(AgentHooks[Any]):
    """An agent that is used as a tool does not inherit the run's hooks. Outside a run these add nothing."""

    def __init__(self, theirs: AgentHooks[Any]) -> None:
        self._theirs = theirs
        for name in dir(AgentHooks):
            if name.startswith("on_") and name not in vars(_Forwarder):
                setattr(self, name, getattr(theirs, name))

    def __getattr__(self, name: str) -> Any:
        if name == "_theirs":
            raise AttributeError(name)
        return getattr(self._theirs, name)

    def _guard(self, context: Any, agent: Agent[Any]) -> RunHooks[Any]:
        guard = (outermost := _outermost.get()) and outermost.guard_of(context, agent)
        return guard if isinstance(guard, _SubGuard) else RunHooks()

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        await self._theirs.on_llm_end(context, agent, response)
        await self._guard(context, agent).on_llm_end(context, agent, response)

    async def on_handoff(self, context: Any, agent: Agent[Any], source: Agent[Any]) -> None:
        await self._guard(context, source).on_handoff(context, source, agent)
        await self._theirs.on_handoff(context, agent=agent, source=source)

    async def on_tool_start(self, context: Any, agent: Agent[Any], tool: Any) -> None:
        await self._theirs.on_tool_start(context, agent, tool)
        await self._guard(context, agent).on_tool_start(context, agent, tool)

    async def on_tool_end(self, context: Any, agent: Agent[Any], tool: Any, result: Any) -> None:
        await self._theirs.on_tool_end(context, agent, tool, result)
        await self._guard(context, agent).on_tool_end(context, agent, tool, result)
