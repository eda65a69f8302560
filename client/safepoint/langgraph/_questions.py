"""Puts an `interrupt()` to a person, and gives the graph the answer in the form that it expects."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.types import Interrupt

from safepoint._errors import shorten

MAX_QUESTION_CHARACTERS = 10_000

# Takes the end of the question's key, its text and its choices.
Ask = Callable[[str, str, list[str] | None], Awaitable[Any]]


async def answer(ask: Ask, interrupt: Interrupt[Any], refusals: list[str]) -> Any:
    """`refusals` says why the graph refused earlier answers. Each makes it a new question."""
    value, schema = interrupt.value, interrupt.response_schema
    key = f"{interrupt.id}:{len(refusals)}"
    if isinstance(value, dict) and value.keys() >= {"action_requests", "review_configs"}:
        return await _review(ask, key, value)
    choices = schema.get("enum") if isinstance(schema, dict) else None
    if isinstance(value, dict) and "question" in value and value.keys() <= {"question", "choices"}:
        value, choices = value["question"], value.get("choices", choices)
    text = _text(value)
    if refusals:
        text = f"{shorten(text, 8000)}\n\nThe last answer was refused: {refusals[-1]}"
    usable = isinstance(choices, list | tuple) and choices and all(isinstance(each, str) for each in choices)
    return await ask(key, shorten(text, MAX_QUESTION_CHARACTERS), list(choices or ()) if usable else None)


async def _review(ask: Ask, key: str, request: dict[str, Any]) -> Any:
    """LangChain's HumanInTheLoopMiddleware wants one decision for each tool call."""
    decisions = []
    calls = zip(request["action_requests"], request["review_configs"], strict=True)
    for place, (action, review) in enumerate(calls):
        choices = [each for each in review["allowed_decisions"] if each in ("approve", "reject")]
        text = f"Call {action['name']} with {_text(action['args'])}?\n\n{action.get('description', '')}"
        given = await ask(f"{key}:{place}", shorten(text.strip(), MAX_QUESTION_CHARACTERS), choices or None)
        decisions.append({"type": given} if choices else given)
    return {"decisions": decisions}


def _text(value: Any) -> str:
    if isinstance(value, str) and value:
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=repr)
    except (TypeError, ValueError):
        return repr(value)
