"""A user's options for an MCP server's tools, and the TOML file in which the guard takes them."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safepoint._declare import mcp_tools, options
from safepoint._declare.mcp_tools import Treatment
from safepoint._errors import UsageError
from safepoint._http.api import Json

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


@dataclass(frozen=True, kw_only=True)
class LookUp:
    tool: str
    arguments: Json = field(default_factory=dict)
    found: str
    absent: str | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the file says of one tool."""

    read_only: bool | None = None
    idempotent: bool | None = None
    key: list[str] = field(default_factory=list)
    match: list[str] | None = None
    scope: str | None = None
    summary: str | None = None
    secret: list[str] = field(default_factory=list)
    needs_approval: bool = False
    settle_seconds: float | None = None
    timeout_seconds: float | None = None
    unknown_on: list[str] = field(default_factory=list)
    refused_on: list[str] = field(default_factory=list)
    verify: LookUp | None = None

    def treatment(self, listed: Json) -> Treatment:
        hints = listed.get("annotations")
        return mcp_tools.treatment(
            hints if isinstance(hints, dict) else None,
            read_only=self.read_only,
            # What is on record lacks the secrets, so it cannot be sent again.
            idempotent=False if self.secret else self.idempotent,
        )

    def stored_paths(self) -> Iterator[tuple[str, str]]:
        """Each argument that it reads from what Safepoint stores, with the option that names it."""
        yield from (("key", path) for path in self.key)
        yield from (("match", path) for path in self.match or ())
        yield from (("summary", path) for path in _fields(self.summary))
        if self.verify:
            templates = [self.verify.arguments, self.verify.found, self.verify.absent]
            yield from (("verify", path) for path in _fields(templates))


Config = Mapping[str, Settings]


def read(path: Path) -> Config:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8, which TOML must be. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    if unknown := sorted(document.keys() - {"tools"}):
        raise UsageError(f"{path} has {unknown[0]!r} at its top. It takes only tables such as [tools.NAME].")
    tools = _table("tools", document.get("tools", {}))
    return {name: settings_of(f"tools.{name}", given) for name, given in tools.items()}


def check(config: Config, listed: Mapping[str, Json]) -> None:
    """Refuse what names a tool or an argument that the server does not have."""
    for name, settings in config.items():
        place, tool = f"tools.{name}", _listed(f"tools.{name}", name, listed)
        check_tool(place, settings, tool)
        if look_up := settings.verify:
            reader = _listed(f"{place}.verify.tool", look_up.tool, listed)
            if config.get(look_up.tool, Settings()).treatment(reader) is not Treatment.READ:
                raise UsageError(f"{place}.verify.tool must only read, and {look_up.tool!r} may write.")
            for argument in look_up.arguments:
                _require_argument(f"{place}.verify.arguments", argument, reader)


def check_tool(place: str, settings: Settings, tool: Json) -> None:
    if settings.treatment(tool) is Treatment.READ and settings != Settings(read_only=settings.read_only):
        raise UsageError(f"{place} only reads, so its options would do nothing. Add read_only = false.")
    for option, path in [*settings.stored_paths(), *(("secret", each) for each in settings.secret)]:
        _require_argument(f"{place}.{option}", path, tool)


def pick(value: Any, path: str) -> Any:
    """`edits.0.text` is a field of a list's first item. None if the call does not have it."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    name, dot, rest = path.partition(".")
    return value.get(path) if path in value or not dot else pick(value.get(name), rest)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def fill_text(template: str, arguments: Json) -> str:
    def filled(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        return "" if (value := pick(arguments, found[1])) is None else as_text(value)

    return _FIELD.sub(filled, template)


def phrase(template: str | None, arguments: Json) -> str:
    """Empty if the call lacks a field, since the rest alone could be found anywhere."""
    is_whole = all(pick(arguments, path) not in (None, "") for path in _fields(template))
    return fill_text(template, arguments) if template and is_whole else ""


def fill(template: Any, arguments: Json) -> Any:
    """Text that is one field gives that argument itself, whatever its type."""
    if isinstance(template, dict):
        filled = {name: fill(item, arguments) for name, item in template.items()}
        return {name: item for name, item in filled.items() if item is not None}
    if isinstance(template, list):
        return [fill(item, arguments) for item in template]
    if not isinstance(template, str):
        return template
    whole = _FIELD.fullmatch(template)
    return pick(arguments, whole[1]) if whole and whole[1] else fill_text(template, arguments)


def _fields(template: object) -> Iterator[str]:
    if isinstance(template, str):
        yield from (found[1] for found in _FIELD.finditer(template) if found[1] is not None)
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from _fields(item)


def _listed(place: str, name: str, listed: Mapping[str, Json]) -> Json:
    if name not in listed:
        raise UsageError(f"{place}: the server has no tool {name!r}.{options.suggestion(name, listed)}")
    return listed[name]


def _require_argument(place: str, path: str, tool: Json) -> None:
    known, rest = tool["inputSchema"].get("properties") or {}, path
    while rest not in known:
        name, dot, rest = rest.partition(".")
        if name not in known or not dot:
            hint = options.suggestion(name, known)
            raise UsageError(f"{place} names {path!r}, which is not an argument of {tool['name']}.{hint}")
        # Where the schema does not list an object's fields, any may come.
        if not (known := isinstance(known[name], dict) and known[name].get("properties")):
            return


def settings_of(place: str, given: object) -> Settings:
    settings = Settings(**_read(place, given, _OPTIONS))
    for option in ("match", "scope"):
        if getattr(settings, option) is not None and not settings.key:
            raise UsageError(f"{place}.{option} needs a key. Without one, each call is its own effect.")
    if len(settings.key) > options.MAX_KEY_PARTS:
        raise UsageError(f"{place}.key can have at most {options.MAX_KEY_PARTS} parts.")
    if settings.secret and settings.idempotent:
        raise UsageError(f"{place} cannot be idempotent, since a resend would lack its secret arguments.")
    for name in settings.secret:
        if "." in name:
            raise UsageError(f"{place}.secret takes the names of whole arguments, not {name!r}.")
    for option, path in settings.stored_paths():
        if (name := path.partition(".")[0]) in settings.secret:
            raise UsageError(f"{place}.{option} cannot use the secret {name!r}, which is never stored.")
    return settings


def _look_up(place: str, given: object) -> LookUp:
    values = _read(place, given, {"tool": _text, "arguments": _arguments, "found": _text, "absent": _text})
    if missing := [name for name in ("tool", "found") if name not in values]:
        raise UsageError(f"{place} needs {missing[0]!r}.")
    return LookUp(**values)


def _read(place: str, given: object, readers: Mapping[str, Callable[[str, Any], Any]]) -> Json:
    table = _table(place, given)
    for name in table:
        if name not in readers:
            hint = options.suggestion(name, readers)
            if not hint and isinstance(table[name], dict):
                hint = ' A name with a dot needs quotes, as in [tools."a.b"].'
            raise UsageError(f"{place} has {name!r}, which is not an option.{hint}")
    return {name: readers[name](f"{place}.{name}", value) for name, value in table.items()}


def _table(place: str, value: object) -> Json:
    if not isinstance(value, dict):
        raise UsageError(f"{place} must be a table, as in [{place}], not {value!r}.")
    return value


def _arguments(place: str, value: object) -> Json:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(f"{place} must be JSON. Put a date or a time in quotes.") from None
    return _table(place, value)


def _text(place: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{place} must be text, not {value!r}.")
    return value


def _flag(place: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{place} must be true or false, with no quotes, not {value!r}.")
    return value


def _phrases(place: str, value: object) -> list[str]:
    return [_text(place, each) for each in (value if isinstance(value, list) else [value])]


_OPTIONS: dict[str, Callable[[str, Any], Any]] = {
    "read_only": _flag,
    "idempotent": _flag,
    "key": options.names,
    "match": options.names,
    "scope": lambda place, value: options.choice(place, value, ("run", "project")),
    "summary": _text,
    "secret": options.names,
    "needs_approval": _flag,
    "settle_seconds": options.seconds,
    "timeout_seconds": options.seconds,
    "unknown_on": _phrases,
    "refused_on": _phrases,
    "verify": _look_up,
}
