"""Reads conversations in the OpenAI chat format."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Message = dict[str, Any]

_ROLES = ("system", "developer", "user", "assistant", "tool")
# Between documents: white space, the byte order mark of each joined file, and a pasted Markdown fence.
_GAP = re.compile(r"(?:[\s\ufeff]+|```[a-z]*)*")


class Unreadable(ValueError):
    """The message says where, and why."""


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Any
    result: str

    @property
    def refused(self) -> bool:
        return self.result.startswith("Error")


@dataclass(frozen=True)
class Transcript:
    title: str
    messages: list[Message]
    calls: dict[int, Call]
    """By the position of each call's result among the messages."""


def read(path: Path) -> list[Transcript]:
    """JSON Lines or a JSON array, of objects with `messages` or of bare lists of messages."""
    transcripts: list[Transcript] = []
    for line, document in _documents(_text(path)):
        is_array = isinstance(document, list) and not any(_is_message(item) for item in document)
        for record in document if is_array else [document]:
            number = len(transcripts) + 1
            try:
                transcripts.append(_transcript(record, number))
            except Unreadable as error:
                place = f"conversation {number}" if is_array else f"line {line}"
                raise Unreadable(f"{place}: {error}") from None
    if not transcripts:
        raise Unreadable("there is no conversation in it")
    return transcripts


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Unreadable(error.strerror) from None
    except UnicodeDecodeError as error:
        raise Unreadable(f"byte {error.start} is not {error.encoding}; save the file as UTF-8") from None
    return re.sub(r"\r\n?", "\n", text)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = error.msg.removesuffix(" at").removesuffix(" starting")
            raise Unreadable(f"line {error.lineno}, column {error.colno}: not JSON ({problem})") from None
        except (ValueError, RecursionError):
            raise Unreadable(f"line {line}: a number is too long, or the nesting too deep") from None
        yield line, document


def _transcript(record: Any, number: int) -> Transcript:
    fields = record if isinstance(record, dict) else {"messages": record}
    # tau-bench's own files call it `traj`.
    recorded = fields.get("messages", fields.get("traj"))
    if not isinstance(recorded, list) or not recorded:
        raise Unreadable("a conversation needs `messages`, a list of chat messages")
    messages = [_message(item, f"message {position}") for position, item in enumerate(recorded, 1)]
    names = [f"{name} {fields[name]!s:.40}" for name in ("task_id", "trial") if fields.get(name) is not None]
    title = ", ".join(names)
    return Transcript(
        title if title and title.isprintable() else f"conversation {number}", *_paired(messages)
    )


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and "role" in item


def _message(item: Any, place: str) -> Message:
    if not _is_message(item):
        raise Unreadable(f"{place} has no `role`")
    role = str(item["role"]).strip().lower()
    if role not in _ROLES:
        raise Unreadable(f"{place} has the role {item['role']!r:.40}, not one of {', '.join(_ROLES)}")
    # Replaying these as plain talk would report success and test nothing.
    parts = item["content"] if isinstance(item.get("content"), list) else []
    if item.get("function_call") or any(isinstance(p, dict) and p.get("type") == "tool_use" for p in parts):
        raise Unreadable(f"{place} calls a tool in another format; only `tool_calls` is read")
    requests = item.get("tool_calls") or []
    if not isinstance(requests, list) or not all(map(_is_call, requests)):
        raise Unreadable(
            f"{place} needs `tool_calls` to be a list, each with a function's name and arguments"
        )
    return {**item, "role": role}


def _is_call(request: Any) -> bool:
    match request:
        case {"function": {"name": str(), "arguments": _}}:
            return True
    return False


def _paired(recorded: list[Message]) -> tuple[list[Message], dict[int, Call]]:
    """Put results in the order of their calls. Ids repeat, so each is sought only straight after its call."""
    messages: list[Message] = []
    calls: dict[int, Call] = {}
    while (position := len(messages)) < len(recorded):
        message = recorded[position]
        if message["role"] == "tool":
            raise Unreadable(f"message {position + 1} is the result of no tool call")
        messages.append(message)
        requests = message.get("tool_calls") or []
        results = [m for m in recorded[position + 1 : position + 1 + len(requests)] if m["role"] == "tool"]
        for request in requests:
            function = request["function"]
            result = next((m for m in results if m.get("tool_call_id") == request.get("id")), None)
            if result is None:
                raise Unreadable(f"message {position + 1} calls {function['name']!r}, but no result follows")
            results.remove(result)
            call = calls[len(messages)] = Call(function["name"], function["arguments"], _content(result))
            messages.append({"role": "tool", "tool_call_id": request.get("id"), "content": call.result})
    return messages, calls


def _content(message: Message) -> str:
    match message.get("content"):
        case None:
            return ""
        case str(text):
            return text
        case list(parts) if parts and all(isinstance(part, dict) and "text" in part for part in parts):
            return "".join(str(part["text"]) for part in parts)
        case other:
            return json.dumps(other)
