"""Answers the server's checks with this process's `verify` functions and premise readers."""

import logging
from collections.abc import Callable
from typing import Any

from safepoint import _context, _drivers, _registry
from safepoint._api import Json, post, refuses_payload
from safepoint._connection import Connection
from safepoint._drivers import Driver
from safepoint._encoding import encode
from safepoint._errors import EncodeError, SafepointError, UsageError, error_text
from safepoint._records import Absent, Applied, Effect
from safepoint._seal import Seal
from safepoint._secrets import Secrets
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


async def answer(api: Connection, io: Driver, check: Json) -> str | None:
    """Look, and tell the server. Return the error if the look failed, which proves nothing either way."""
    # With no key for it, say nothing: a failure would count against the run.
    seal, request, watch = Seal.of_check(api.keys, check)
    session, failure = _context.here().session, None
    known = session.secrets if session else Secrets()
    own = session.secrets_of.get((check["name"], *check["key"])) if session else None
    try:
        found = await _look(io, check | {"request": request}, seal, own)
    except Exception as error:
        found = {"error": known.error_text(error)}
        failure = seal.loggable(error, found["error"])
    path = f"/checks/{check['id']}/answer"
    try:
        await api.send(io, post(path, seal.report(found, check, watch)))
    except SafepointError as error:
        if not refuses_payload(error):
            raise
        is_applied = found.get("outcome") == "applied"
        found = {"outcome": "applied", "result_missing": True} if is_applied else {"error": error_text(error)}
        failure = None if is_applied else error_text(error)
        await api.send(io, post(path, seal.report(found, check)))
    if failure:
        log.warning("The check of %s %s failed. %s", check["name"], check["key"], failure)
    return failure


async def _look(io: Driver, check: Json, seal: Seal, secrets: Secrets | None) -> Json:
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
        report = applied(effect.name, verdict.result, seal)
        return redacted(report, secrets) or report
    raise UsageError(
        f"verify must return Applied(...) or Absent(), but it returned {type(verdict).__name__}."
    )


def applied(name: str, result: object, seal: Seal) -> Json:
    """The report of an applied effect. A result that cannot be stored does not make it less applied."""
    try:
        return {"outcome": "applied", "result": encode(result, f"the result of {name}")}
    except EncodeError as error:
        log.warning("%s The effect is recorded as applied, with no result.", seal.loggable(error, str(error)))
        return {"outcome": "applied", "result_missing": True}


def redacted(report: Json, secrets: Secrets | None) -> Json | None:
    """The report without the secret arguments that its result repeats, or None if it repeats none."""
    if not secrets or (result := secrets.redact(report.get("result"))) is report.get("result"):
        return None
    return report | {"result": result}
