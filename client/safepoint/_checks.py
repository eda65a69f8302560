"""Answers the server's checks with this process's `verify` functions and premise readers."""

import logging
from collections.abc import Callable
from typing import Any

from safepoint import _context, _drivers, _registry
from safepoint._api import Api, Json, post, refuses_payload
from safepoint._drivers import Driver
from safepoint._encoding import encode
from safepoint._errors import EncodeError, SafepointError, UsageError, error_text
from safepoint._records import Absent, Applied, Effect
from safepoint._signatures import Arguments, Function

log = logging.getLogger("safepoint")


def answerer(check: Json) -> Callable[..., Any] | None:
    """The user's function that answers this check, if this process has it."""
    if check["kind"] == "premise":
        premise = _registry.premises.get(check["name"])
        return premise.function.target if premise else None
    effect = _registry.effects.get(check["name"])
    return effect.verify if effect else None


async def read_premise(io: Driver, function: Function, arguments: Arguments) -> Any:
    with _context.inside(_context.Place(reading=True)):
        value = await _drivers.call(io, lambda: function.apply(arguments), is_async=function.is_async)
    return encode(value, f"the value of {function.name}")


async def answer(api: Api, io: Driver, check: Json) -> str | None:
    """Look, and tell the server. Return the error if the look failed, which proves nothing either way."""
    try:
        found = await _look(io, check)
    except Exception as error:
        found = {"error": error_text(error)}
    path = f"/checks/{check['id']}/answer"
    try:
        await api.send(io, post(path, found))
    except SafepointError as error:
        if not refuses_payload(error):
            raise
        is_applied = found.get("outcome") == "applied"
        found = {"outcome": "applied", "result_missing": True} if is_applied else {"error": error_text(error)}
        await api.send(io, post(path, found))
    if "error" in found:
        log.warning("The check of %s %s failed. %s", check["name"], check["key"], found["error"])
    return found.get("error")


async def _look(io: Driver, check: Json) -> Json:
    look = answerer(check)
    if look is None:
        raise UsageError(f"This process has no code that checks the {check['kind']} {check['name']!r}.")
    if check["kind"] == "premise":
        reader = _registry.premises[check["name"]].function
        return {"value": await read_premise(io, reader, reader.restore(check["request"]))}
    request = _registry.effects[check["name"]].function.restore(check["request"])
    effect = Effect(check["name"], check["key"], request, check["idempotency_key"], check["effect_id"])
    with _context.inside(_context.Place(reading=True)):
        verdict = await _drivers.call(io, lambda: look(effect), is_async=_drivers.is_async(look))
    if isinstance(verdict, Absent):
        return {"outcome": "not_applied"}
    if isinstance(verdict, Applied):
        return applied(effect.name, verdict.result)
    raise UsageError(
        f"verify must return Applied(...) or Absent(), but it returned {type(verdict).__name__}."
    )


def applied(name: str, result: object) -> Json:
    """The report of an applied effect. A result that cannot be stored does not make it less applied."""
    try:
        return {"outcome": "applied", "result": encode(result, f"the result of {name}")}
    except EncodeError as error:
        log.warning("%s The effect is recorded as applied, with no result.", error)
        return {"outcome": "applied", "result_missing": True}
