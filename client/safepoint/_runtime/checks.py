"""Answers the server's checks with this process's `verify` functions and premise readers."""

import logging
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from safepoint import _drivers
from safepoint._codec.round_trip import encode_as
from safepoint._declare import registry
from safepoint._declare.declarations import EffectDeclaration, PremiseDeclaration
from safepoint._declare.signatures import Arguments, Function
from safepoint._drivers import Driver, drive, in_thread
from safepoint._errors import DecodeError, EncodeError, SafepointError, UsageError, error_text
from safepoint._failures import cancellation_in
from safepoint._http.api import Json, TooLargeForProxy, post, refuses_payload
from safepoint._privacy.seal import Seal
from safepoint._privacy.secrets import Secrets
from safepoint._runtime import checkers, context
from safepoint._runtime.checkers import Call, NotAtHand
from safepoint._runtime.connection import Connection
from safepoint._runtime.session import Session
from safepoint._types import Absent, Applied, Effect

log = logging.getLogger("safepoint")

_READERS = 16
_BATCH_CHECKS = 200


def answerer(check: Json) -> Callable[..., Any] | None:
    """The user's function that answers this check, if this process has it."""
    if check["kind"] == "premise":
        premise = registry.premises.get(check["name"])
        return premise.function.target if premise else None
    effect = registry.effects.get(check["name"])
    return effect.verify if effect else None


async def read_premise(io: Driver, function: Function, arguments: Arguments) -> Any:
    arguments = function.copy(arguments)
    with context.inside(context.Place(reading=True)):
        value = await _drivers.call(io, lambda: function.apply(arguments), is_async=function.is_async)
    return encode_as(value, function.hint("return"), f"the value of {function.name}")


@dataclass(frozen=True)
class _Answer:
    check: Json
    seal: Seal
    # As it travels.
    report: Json
    # What may be logged of the error, if the look failed.
    failure: str | None = None


async def answer(api: Connection, io: Driver, check: Json, session: Session | None = None) -> str | None:
    """Look, and tell the server. Return the error if the look failed, which proves nothing either way.

    With no `session`, raise NotAtHand for a check that is the run's own to answer.
    """
    return await _deliver(api, io, await _find(api, io, check, session))


async def answer_all(
    api: Connection, io: Driver, checks: list[Json], session: Session | None
) -> list[str | None]:
    """As `answer`, for checks of one run. Its premises are read side by side, and answered in batches."""
    premises = [check for check in checks if check["kind"] == "premise"]
    failures: dict[str, str | None] = {}
    for first in range(0, len(premises) if len(premises) > 1 else 0, _BATCH_CHECKS):
        failures |= await _answer_together(api, io, premises[first : first + _BATCH_CHECKS], session)
    for check in (check for check in checks if check["id"] not in failures):
        try:
            failures[check["id"]] = await answer(api, io, check, session)
        except NotAtHand as error:
            failures[check["id"]] = str(error)
    return [failures[check["id"]] for check in checks]


async def _answer_together(
    api: Connection, io: Driver, checks: list[Json], session: Session | None
) -> dict[str, str | None]:
    """Leave out those that fail: a reader may work only on the caller's thread, or only one at a time."""
    waiting, found = deque(checks), []

    async def read() -> None:
        with suppress(IndexError, NotAtHand):
            while True:
                found.append(await _find(api, io, waiting.popleft(), session))

    try:
        await _side_by_side(io, read, min(len(checks), _READERS))
    finally:
        waiting.clear()
    if not (good := [each for each in found if each.failure is None]):
        return {}
    try:
        await api.send(io, post("/checks/answers", {"answers": {e.check["id"]: e.report for e in good}}))
    except SafepointError as error:
        # One at a time, they may fit.
        if not (refuses_payload(error) or isinstance(error, TooLargeForProxy)):
            raise
        return {each.check["id"]: await _deliver(api, io, each) for each in good}
    return {each.check["id"]: None for each in good}


async def _side_by_side(io: Driver, work: Callable[[], Coroutine[Any, Any, None]], times: int) -> None:
    if io.blocks:
        for thread in [in_thread(lambda: drive(work())) for _ in range(times)]:
            thread.result()
    else:
        import asyncio

        await asyncio.gather(*(work() for _ in range(times)))


async def _find(api: Connection, io: Driver, check: Json, session: Session | None) -> _Answer:
    # With no key for it, say nothing: a failure would count against the run.
    seal, request, watch = Seal.of_check(api.keys, check)
    failure, handling = None, sys.exception()
    known = session.secrets if session else Secrets()
    own = session.secrets_of.get((check["name"], *check["key"])) if session else None
    try:
        found = await _look(io, check | {"request": request}, seal, own, session)
    except Exception as error:
        if cancellation := cancellation_in(error, handling):
            raise cancellation from cancellation.__cause__
        if isinstance(error, NotAtHand) and session is None:
            raise
        found = {"error": known.error_text(error)}
        failure = seal.loggable(error, found["error"])
    return _Answer(
        check, seal, seal.report(found, check, watch, follows_change=check["follows_change"]), failure
    )


async def _deliver(api: Connection, io: Driver, given: _Answer) -> str | None:
    check, failure, path = given.check, given.failure, f"/checks/{given.check['id']}/answer"
    try:
        await api.send(io, post(path, given.report))
    except SafepointError as error:
        if not refuses_payload(error):
            raise
        is_applied = given.report.get("outcome") == "applied"
        found = {"outcome": "applied", "result_missing": True} if is_applied else {"error": error_text(error)}
        failure = None if is_applied else error_text(error)
        await api.send(io, post(path, given.seal.report(found, check)))
    if failure:
        log.warning("The check of %s %s failed. %s", check["name"], check["key"], failure)
    return failure


async def _look(
    io: Driver, check: Json, seal: Seal, secrets: Secrets | None, session: Session | None
) -> Json:
    call = checkers.find(session.at_hand if session else None, check["kind"], check["name"], check["key"])
    if call and isinstance(call.declaration, PremiseDeclaration):
        return {"value": await _read_again(io, check, call.declaration, call.injected, session)}
    if not (call and isinstance(declaration := call.declaration, EffectDeclaration) and declaration.verify):
        raise UsageError(f"This process has no code that checks the {check['kind']} {check['name']!r}.")
    checkers.require_injected(call, declaration.verify_needs)
    function, is_async = declaration.function, _drivers.is_async(declaration.verify)
    request = function.restore(check["request"])
    effect = Effect(check["name"], check["key"], request, check["idempotency_key"], check["effect_id"])
    with context.inside(context.Place(reading=True)):
        verdict = await _drivers.call(
            io, lambda: declaration.look_up(effect, call.injected), is_async=is_async
        )
    if isinstance(verdict, Absent):
        return {"outcome": "not_applied"}
    if isinstance(verdict, Applied):
        if verdict.result is None:
            # Not as null, which a seal would hide. The server knows whether the code needs a result.
            return {"outcome": "applied"}
        report = applied(function, verdict.result, seal)
        return redacted(report, secrets) or report
    raise UsageError(
        f"verify must return Applied(...) or Absent(), but it returned {type(verdict).__name__}."
    )


async def _read_again(
    io: Driver, check: Json, premise: PremiseDeclaration, injected: Arguments, session: Session | None
) -> Any:
    request = premise.function.restore(check["request"])
    return await read_premise(io, premise.function, request | _injected(check, premise, injected, session))


def unreadable(session: Session, checks: list[Json]) -> list[str]:
    """The ids of the checks of premises that nothing which the run has called so far can read."""
    found = []
    for check in (check for check in checks if check["kind"] == "premise"):
        try:
            call = checkers.find(session.at_hand, "premise", check["name"], check["key"])
            if (
                call
                and isinstance(call.declaration, PremiseDeclaration)
                and call.declaration.function.injected
            ):
                _, request, _ = Seal.of_check(session.api.keys, check)
                _injected(check | {"request": request}, call.declaration, call.injected, session)
        except NotAtHand:
            found.append(check["id"])
        except DecodeError:
            pass  # Its answer will say so.
    return found


def _injected(
    check: Json, premise: PremiseDeclaration, injected: Arguments, session: Session | None
) -> Arguments:
    function = premise.function
    if function.injected and not injected:
        injected = function.restore_injected(check["request"])
        injected |= session.at_hand.lend(premise, check["key"]) if session else {}
        checkers.require_injected(Call(premise, injected), sorted(function.injected))
    return injected


def applied(function: Function, result: object, seal: Seal) -> Json:
    """The report of an applied effect. A result that cannot be stored does not make it less applied."""
    try:
        stored = encode_as(result, function.hint("return"), f"the result of {function.name}")
        return {"outcome": "applied", "result": stored}
    except EncodeError as error:
        log.warning("%s The effect is recorded as applied, with no result.", seal.loggable(error, str(error)))
        return {"outcome": "applied", "result_missing": True}


def redacted(report: Json, secrets: Secrets | None) -> Json | None:
    """The report without the secret arguments that its result repeats, or None if it repeats none."""
    if not secrets or (result := secrets.redact(report.get("result"))) is report.get("result"):
        return None
    return report | {"result": result}
