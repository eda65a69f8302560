"""A user's `mcp_tools=`: which of its entries is a tool's, and what becomes of one that is no tool's."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from typing import Any

from safepoint._declare import mcp_options, options
from safepoint._declare.mcp_options import Settings
from safepoint._declare.mcp_tools import Treatment
from safepoint._errors import UsageError
from safepoint._http.api import Json

log = logging.getLogger("safepoint")

# By a tool's name, or a pattern with `*`: its options, which outrank what its server says.
Overrides = Mapping[str, Mapping[str, Any]]
# Gives the names of the MCP tools of the agent that makes a call.
Neighbours = Callable[[], Awaitable[Iterable[str]]]

# Those of `safepoint guard` that fit a conversation, where a call's key is its place and its reply is stored.
_OPTIONS = (
    "read_only",
    "idempotent",
    "needs_approval",
    "summary",
    "settle_seconds",
    "unknown_on",
    "refused_on",
)
# Above create_issue and update_issue, which are two tools.
_LIKENESS = 0.8


@dataclass
class _Entry:
    name: str
    settings: Settings
    # None until an MCP tool is called. No list is ever whole: a sub-agent or a node may bring more tools.
    has_matched: bool | None = None

    def covers(self, tool: str) -> bool:
        return tool == self.name or fnmatchcase(tool, self.name)


_entries: ContextVar[tuple[_Entry, ...]] = ContextVar("safepoint.mcp_tools", default=())


@contextmanager
def treating(given: Overrides | None) -> Iterator[None]:
    """They hold for sub-agents too, after any of their own."""
    own = _read({} if given is None else given)
    token = _entries.set((*own, *_entries.get()))
    try:
        yield
    finally:
        _entries.reset(token)
    for entry in own:
        if entry.has_matched is False:
            log.warning("%s matched none of the MCP tools that the agent was seen with.", _place(entry.name))


async def settings_for(tool: Json, neighbours: Neighbours) -> Settings:
    """`tool` is as its server lists it. Refuse options that were meant for it, and would not hold."""
    name, entries = tool["name"], _entries.get()
    if not all(entry.has_matched for entry in entries):
        _note_matches(entries, {name, *await neighbours()})
    chosen = next((entry for entry in entries if entry.covers(name)), _Entry("*", Settings()))
    if chosen.name == name:
        mcp_options.check_tool(_place(name), chosen.settings, tool)
        return chosen.settings
    for entry in entries:
        is_stray = not entry.has_matched and "*" not in entry.name
        if is_stray and entry.settings.treatment(tool) is not Treatment.READ and _are_alike(entry.name, name):
            raise UsageError(
                f"{_place(entry.name)} matches no MCP tool so far, so {name!r} was not called. Did you mean "
                f"{name!r}? If they are two tools, put {name!r}: {{}} first."
            )
    return chosen.settings


def _note_matches(entries: Iterable[_Entry], tools: Collection[str]) -> None:
    for entry in entries:
        entry.has_matched = entry.has_matched or any(map(entry.covers, tools))


def _are_alike(one: str, other: str) -> bool:
    """One may be the other mistyped, or with the prefix under which the model knows it."""
    short, long = sorted(("".join(filter(str.isalnum, name.casefold())) for name in (one, other)), key=len)
    return (
        short in long
        or sorted(short) == sorted(long)
        or SequenceMatcher(None, short, long).ratio() >= _LIKENESS
    )


def _read(given: object) -> list[_Entry]:
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(each, Mapping) for name, each in given.items()
    ):
        raise UsageError(
            f'mcp_tools must be a dict such as {{"get_*": {{"read_only": True}}}}, not {given!r}.'
        )
    entries: list[_Entry] = []
    for name, each in given.items():
        if earlier := next((entry for entry in entries if entry.covers(name)), None):
            raise UsageError(f"{_place(name)} would do nothing, since {earlier.name!r} comes before it.")
        entries.append(_Entry(name, _settings(_place(name), each)))
    return entries


def _settings(place: str, given: Mapping[str, Any]) -> Settings:
    for name in given:
        if name not in _OPTIONS:
            hint = options.suggestion(str(name), _OPTIONS) or f" It takes {', '.join(_OPTIONS)}."
            raise UsageError(f"{place} has {name!r}, which is not an option here.{hint}")
    settings = mcp_options.settings_of(place, dict(given))
    if settings.read_only and len(given) > 1:
        raise UsageError(f"{place} only reads, so its other options would do nothing.")
    return settings


def _place(name: str) -> str:
    return f"mcp_tools[{name!r}]"
