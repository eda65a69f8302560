"""A call of a writing tool: its intent, and what the server's answer says of it."""

import asyncio
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from mcp.types import JSONRPCError, JSONRPCRequest

from safepoint._codec.encoding import encode, json_bytes
from safepoint._declare import mcp_options, mcp_tools, options
from safepoint._declare.mcp_tools import Treatment
from safepoint._errors import MAX_ERROR_CHARACTERS, UsageError, shorten
from safepoint._guard.link import Answer
from safepoint._guard.transports import Fate
from safepoint._http.api import Json, present
from safepoint._privacy.secrets import Secrets

# Begins the error of a call that is known not to have run, and so may simply be made again.
NOT_RUN = "Not run: "
# The key of a call whose tool has none: its batch, and its number there.
OWN_KEY = re.compile(r"(call-[0-9a-f]{10})-\d+")
_MAX_RESULT_BYTES = 2**20
_MAX_SUMMARY_CHARACTERS = 1000


def new_batch() -> str:
    return f"call-{os.urandom(5).hex()}"


@dataclass
class Call:
    request: JSONRPCRequest
    # The tool as the server lists it.
    listed: Json
    settings: mcp_options.Settings
    # Calls that the host makes side by side have the same batch.
    batch: str
    number: int
    cancelled: asyncio.Future[None]
    # For when the host turns out not to have heard its answer.
    take_back: Callable[[], None] = field(default=lambda: None)
    was_sent: bool = False

    @property
    def tool(self) -> str:
        return str((self.request.params or {}).get("name"))

    @property
    def name(self) -> str:
        return mcp_tools.effect_name(self.tool)

    @property
    def arguments(self) -> Json:
        return (self.request.params or {}).get("arguments") or {}

    @cached_property
    def public(self) -> Json:
        return {name: value for name, value in self.arguments.items() if name not in self.settings.secret}

    @property
    def hidden(self) -> Json:
        return {name: self.arguments.get(name) for name in self.settings.secret}

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.hidden)

    @property
    def treatment(self) -> Treatment:
        return self.settings.treatment(self.listed)

    @cached_property
    def key(self) -> list[str]:
        if not self.settings.key:
            return [f"{self.batch}-{self.number}"]
        parts = {path: mcp_options.pick(self.arguments, path) for path in self.settings.key}
        if missing := [path for path, value in parts.items() if value is None]:
            raise UsageError(f"Give the argument {missing[0]!r}, by which calls of this tool are told apart.")
        return [
            options.key_text(f"The argument {p!r}", mcp_options.as_text(value)) for p, value in parts.items()
        ]

    def intent(self, server: str, key: list[str]) -> Json:
        settings = self.settings
        own = settings.summary and mcp_options.fill_text(settings.summary, self.public)
        matched = self.public
        if settings.match is not None:
            matched = {path: mcp_options.pick(self.public, path) for path in settings.match}
        # 17 and "17" are one key, so they must not count as a mismatch.
        matched = matched | {p: part for p, part in zip(settings.key, key, strict=False) if p in matched}
        return mcp_tools.intent(server, self.tool, self.treatment) | present(
            key=key,
            request=encode(self.public, "the arguments"),
            match=encode(matched, "the arguments") if settings.key else None,
            scope=settings.scope,
            summary=shorten(own, _MAX_SUMMARY_CHARACTERS) if own else mcp_tools.summary(server, self.tool),
            check={"by": "agent"} if settings.verify else None,
            settle_seconds=settings.settle_seconds,
            needs_approval=settings.needs_approval or None,
        )


class Verdict(Enum):
    APPLIED = auto()
    # The tool has said that it failed, which does not prove that it changed nothing.
    FAILED = auto()
    NOT_RUN = auto()
    # The host will make the call again, with its user's answer.
    NEEDS_INPUT = auto()
    UNKNOWN = auto()


def judge(answer: Answer, arguments: Json, settings: mcp_options.Settings) -> tuple[Verdict, str]:
    """Also return the error's words."""
    if isinstance(answer.message, JSONRPCError):
        error = answer.message.error.message
        if answer.fate is not Fate.FAILED and not mcp_tools.has_run(error):
            return Verdict.UNKNOWN if answer.fate is Fate.LOST else Verdict.NOT_RUN, error
    elif answer.message.result.get("resultType") == "input_required":
        return Verdict.NEEDS_INPUT, "The tool asked for input first."
    elif answer.message.result.get("isError"):
        error = mcp_tools.text_of(answer.message.result) or "The tool failed, and gave no reason."
    else:
        return Verdict.APPLIED, ""
    if mcp_tools.leaves_doubt(
        error, arguments, unknown_on=settings.unknown_on, refused_on=settings.refused_on
    ):
        return Verdict.UNKNOWN, error
    is_certain = mcp_tools.never_ran(error) or mcp_tools.mentions(error, settings.refused_on)
    return Verdict.NOT_RUN if is_certain else Verdict.FAILED, error


def report(verdict: Verdict, error: str, result: Json | None, secrets: Secrets) -> Json:
    if verdict is Verdict.APPLIED:
        stored = secrets.redact(encode(result, "the result"))
        # With `result_missing`, a person would be asked for a result that the model has already had.
        return {"outcome": "applied", **({"result": stored} if _is_small(stored) else {})}
    text = secrets.scrub(shorten(error, MAX_ERROR_CHARACTERS))
    if verdict is Verdict.UNKNOWN:
        return {"outcome": "unknown", "error": text}
    return {"outcome": "not_applied", "error": text if verdict is Verdict.FAILED else NOT_RUN + text}


def _is_small(stored: object) -> bool:
    return len(json_bytes(stored)) <= _MAX_RESULT_BYTES
