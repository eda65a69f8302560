"""Stores what a pydantic-ai tool gave, and gives it again in the tool's place."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai import ModelRetry, ToolFailed, ToolReturn
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ToolReturnPart,
    UserPromptPart,
)

from safepoint._errors import UsageError
from safepoint._http.api import Json


def outcome_of(tool: str, call_id: str, result: Any) -> Json:
    """As the parts that it becomes, which pydantic-ai knows how to store."""
    whole = result if isinstance(result, ToolReturn) else ToolReturn(result)
    parts: list[Any] = [ToolReturnPart("tool", whole.return_value, call_id, metadata=whole.metadata)]
    parts += [UserPromptPart(whole.content)] if whole.content else []
    return {
        "returned": dumped([ModelRequest(parts)], f"what {tool} returned"),
        "tools": whole.tools,
    }


def given_again(outcome: Json) -> Any:
    if "returned" not in outcome:
        raise ModelRetry(outcome["retry"]) if "retry" in outcome else ToolFailed(outcome["failed"])
    parts: Sequence[Any] = ModelMessagesTypeAdapter.validate_python(outcome["returned"])[0].parts
    value, metadata, content = parts[0].content, parts[0].metadata, parts[1].content if parts[1:] else None
    if metadata is content is outcome["tools"] is None:
        return value
    return ToolReturn(value, content=content, metadata=metadata, tools=outcome["tools"])


def dumped(messages: list[ModelMessage], what: str) -> list[Any]:
    try:
        return list(ModelMessagesTypeAdapter.dump_python(messages, mode="json"))
    except ValueError as error:
        raise UsageError(
            f"Cannot store {what}, so a resumed run could not go on from it. Give a result and its "
            "metadata only values that pydantic can write as JSON, such as an id in place of an object."
        ) from error
