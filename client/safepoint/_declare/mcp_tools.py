"""The rules for an MCP server's tools, shared by `safepoint guard` and the adapters. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from typing import Any

from safepoint._declare.options import MAX_NAME_CHARACTERS
from safepoint._errors import shorten
from safepoint._http.api import Json, present

# Later than this, somebody may have changed what a resend would overwrite, so a person decides.
RESEND_SECONDS = 3600
# Before the server's name, in an intent's `function`.
ORIGIN = "mcp:"
# The JSON-RPC errors that come before a tool runs: no such method, bad arguments, unfit headers, capabilities
# or version, and a page that the user must open first. The SDK makes up the others when an answer is lost.
REFUSING_CODES = frozenset({-32601, -32602, -32020, -32021, -32022, -32042})

_LOST_ANSWER = re.compile(
    r"""
    time[d\s_-]*out(?!put) | deadline[\s_]*(was\s)?exceeded
    | ECONNRESET | ECONNABORTED | EPIPE\b | broken\s?pipe | socket\shang\s?up | fetch\sfailed | network\serror
    | (connection|socket|stream)\s?(was\s|has\sbeen\s|is\s|unexpectedly\s|forcibly\s)*
      (reset|closed|lost|aborted|broken|dropped|terminated|interrupted|error)
    | (lost|closed|dropped)\s(the\s)?connection | disconnected | unexpected\sEOF | incomplete\s?read
    | internal\s?(server\s?)?error | server\serror | bad\s?gateway | service\s?(temporarily\s)?unavailable
    | \b(http(/[\d.]+)?|status|code|error|returned|responded|response|answered|failed|upstream|got)
      ([\W_]{0,4}(code|with|status|error|an?))*[\W_]{0,4}5\d\d\b
    | ^\W*5\d\d\b | \b5\d\d\s(error|response|status) | \b5xx\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
# What the official SDKs say of a call that never reached its tool, and of one whose tool has already run.
_NEVER_RAN = re.compile(
    r"""
    (MCP\ error\ -32602:\ )?(Input\ validation\ error:|Tool\ \S+\ (not\ found|disabled)$)
    | Unknown\ tool:\ \S+$
    | Error\ executing\ tool\ (?P<tool>\S+):\ \d+\ validation\ errors?\ for\ (?P=tool)Arguments$
    """,
    re.MULTILINE | re.VERBOSE,
)
_UNFIT_RESULT = re.compile(
    r"(MCP error -32602: )?"
    r"(Output validation error:|Invalid structured content|Tool \S+ has an output schema)"
)


class Treatment(StrEnum):
    READ = "read"
    IDEMPOTENT = "idempotent"
    WRITE = "write"


def treatment(
    annotations: Mapping[str, Any] | None, *, read_only: bool | None = None, idempotent: bool | None = None
) -> Treatment:
    """`annotations` are spelled as on the wire. The two flags are the user's, and outrank them."""
    hints = annotations or {}
    if hints.get("readOnlyHint") is True if read_only is None else read_only:
        return Treatment.READ
    if hints.get("idempotentHint") is True if idempotent is None else idempotent:
        return Treatment.IDEMPOTENT
    return Treatment.WRITE


def text_of(result: Mapping[str, Any]) -> str:
    """The words in a tool's result, as on the wire."""
    content = result.get("content")
    blocks = content if isinstance(content, list) else []
    return "\n".join(str(block["text"]) for block in blocks if isinstance(block, dict) and "text" in block)


def leaves_doubt(
    error: str,
    arguments: Mapping[str, Any],
    *,
    unknown_on: Sequence[str] = (),
    refused_on: Sequence[str] = (),
) -> bool:
    """Whether an `isError` text speaks of a timeout, a lost connection or a 5xx. If not, it is a refusal.

    `unknown_on` and `refused_on` are phrases that the user knows to mean the one or the other.
    """
    for phrases, is_doubt in ((unknown_on, True), (refused_on, False)):
        if mentions(error, phrases):
            return is_doubt
    if never_ran(error):
        return False
    if has_run(error):
        return True
    # Errors quote their input, and "no such file: timeout.py" speaks of no timeout.
    for quoted in sorted(_texts(arguments), key=len, reverse=True):
        if _LOST_ANSWER.search(quoted) and not _LOST_ANSWER.fullmatch(quoted):
            error = error.replace(quoted, " ")
    return _LOST_ANSWER.search(error) is not None


def never_ran(error: str) -> bool:
    return _NEVER_RAN.match(error) is not None


def has_run(error: str) -> bool:
    """The tool did its work, and only its result was turned down."""
    return _UNFIT_RESULT.match(error) is not None


def mentions(error: str, phrases: Sequence[str]) -> bool:
    return any(phrase.casefold() in error.casefold() for phrase in phrases)


def effect_name(tool: str) -> str:
    """The tool's own name, which is what pauses, limits and profiles go by."""
    return shorten("".join(c if c.isprintable() else "?" for c in tool), MAX_NAME_CHARACTERS) or "?"


def intent(server: str, tool: str, how: Treatment) -> Json:
    """The fields that every call of a tool has. Its `request` is its arguments, as the model gave them."""
    return present(
        name=effect_name(tool),
        function=shorten(ORIGIN + server, MAX_NAME_CHARACTERS),
        idempotent_seconds=RESEND_SECONDS if how is Treatment.IDEMPOTENT else None,
    )


def summary(server: str, tool: str) -> str:
    """`edit_file` of `files` is "Edit file on files". It has no argument, since a seal leaves it readable."""
    words = re.sub(r"[\s_-]+|(?<=[a-z0-9])(?=[A-Z])", " ", effect_name(tool)).strip().capitalize()
    return f"{words} on {shorten(server, MAX_NAME_CHARACTERS)}"


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(item)
