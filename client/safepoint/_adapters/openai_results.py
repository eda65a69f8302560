"""Stores what a tool of the OpenAI Agents SDK gave, and gives it again in the tool's place."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool_context import ToolContext

from safepoint._codec import annotations
from safepoint._codec.decoding import decode
from safepoint._codec.encoding import encode
from safepoint._errors import DecodeError, EncodeError
from safepoint._http.api import Json

# Set inside `run_agent`. It is told of each call that is about to run, and gives its stored outcome, if any.
entering: ContextVar[Callable[[ToolContext[Any], Agent[Any]], Json | None] | None] = ContextVar(
    "safepoint.openai_agents.entering", default=None
)


def _give_stored_result(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    enter, name = entering.get(), data.context.tool_name
    if enter is None or (outcome := enter(data.context, data.agent)) is None:
        return ToolGuardrailFunctionOutput.allow()
    if "heard" in outcome:
        return ToolGuardrailFunctionOutput.reject_content(outcome["heard"])
    hint = _result_type(next((tool for tool in data.agent.tools if tool.name == name), None))
    return ToolGuardrailFunctionOutput.reject_content(
        decode(outcome["value"], hint, f"the stored result of {name}")
    )


_GUARDRAIL: ToolInputGuardrail[Any] = ToolInputGuardrail(_give_stored_result, name="safepoint")


def add_guardrails(agent: Agent[Any]) -> None:
    """A guardrail is the SDK's one way to answer for a tool, short of putting a copy in the agent's place."""
    owners: list[Any] = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
    for owner in (*owners, *agent.mcp_servers):
        if _GUARDRAIL not in (theirs := owner.tool_input_guardrails or []):
            owner.tool_input_guardrails = [_GUARDRAIL, *theirs]


def outcome_of(context: ToolContext[Any], agent: Agent[Any], tool: FunctionTool, result: Any) -> Json | None:
    """What to store, or None if only running the tool again would give the same."""
    assert context.tool_call is not None
    if isinstance(result, str):
        return {"heard": result}
    if agent.tool_use_behavior != "run_llm_again":
        # The result itself may become the run's output.
        with suppress(EncodeError, DecodeError):
            if result is not None and repr(decode(stored := encode(result), _result_type(tool))) == repr(
                result
            ):
                return {"value": stored}
        if _is_used_as_it_is(agent, tool):
            return None
    item = ItemHelpers.tool_call_output_item(
        context.tool_call, result, output_json_schema=tool.output_json_schema
    )
    if isinstance(heard := item["output"], str):
        return {"heard": heard}
    return {"heard": [{**part, "type": part["type"].removeprefix("input_")} for part in heard]}


def _is_used_as_it_is(agent: Agent[Any], tool: FunctionTool) -> bool:
    """Otherwise only its text reaches the model, or becomes the output."""
    behavior = agent.tool_use_behavior
    if isinstance(behavior, dict) and not {tool.name, tool.qualified_name} & {
        *behavior["stop_at_tool_names"]
    }:
        return False
    return callable(behavior) or agent.output_type not in (None, str)


def _result_type(tool: Any) -> Any:
    function = getattr(tool, "__wrapped__", None)
    return annotations.hint_of(function, "return") if function else Any
