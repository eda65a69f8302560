"""The life of an effect: intent, call, outcome, and settling any doubt before the agent goes on."""

import logging
from typing import Any, NoReturn

from safepoint import _checks, _context, _drivers, _hints, _registry
from safepoint._api import Json, Reply, present
from safepoint._declarations import EffectDeclaration
from safepoint._drivers import Driver, now
from safepoint._errors import (
    Busy,
    DecodeError,
    EncodeError,
    Halt,
    NotApplied,
    SafepointError,
    Unavailable,
    UsageError,
    error_text,
)
from safepoint._outcomes import NOT_SENT, Outcome, withdraw_later
from safepoint._records import Effect
from safepoint._session import Session
from safepoint._signatures import Arguments
from safepoint._waiting import Waiter

log = logging.getLogger("safepoint")

# A call made long after its intent could land after the attempt was looked up and written off.
SEND_WINDOW_SECONDS = 5.0
_MAX_MISSED_WINDOWS = 3
_UNSETTLED = object()


class _TooLate(BaseException):
    """Raised in place of the user's function, and never seen by it."""


async def perform(
    declaration: EffectDeclaration, io: Driver, arguments: Arguments, repeat_of: str | None = None
) -> Any:
    """Carry out an effect that the agent's code has reached, or return what it gave before."""
    place, name = _context.here(), declaration.name
    if place.reading:
        raise UsageError(f"{name} was called by a verify or a premise, which may only read.")
    if place.effect:
        raise UsageError(f"{name} was called inside the effect {place.effect.name}. Call them one by one.")
    session = _context.session_for(name)
    session.require_live()
    intent = declaration.intent(arguments, repeat_of)
    with _context.watched(name):
        async with session.turns.take(io, name, shared=declaration.parallel):
            return await _Sending(session, io, declaration, intent, arguments).settle()


async def resend(session: Session, io: Driver, unknown_effects: list[Json]) -> None:
    """Settle unknown effects by sending their stored requests again, under the same idempotency keys."""
    for unknown in unknown_effects:
        declaration = _registry.effects.get(unknown["name"])
        if declaration is None:
            session.halt(Unavailable(f"{unknown['name']} must be sent again, but is not declared here."))
        fields = {name: unknown.get(name) for name in ("name", "key", "scope", "repeat_of", "request")}
        await _Sending(session, io, declaration, present(**fields, resend=True), None).settle()


async def clear(session: Session, io: Driver, waiter: Waiter, reply: Reply, *, resends: bool = True) -> None:
    """Do what a conflict inside a run asks for, so that the request can be made again."""
    if resends and reply.body.get("resends"):
        await resend(session, io, reply.body["resends"])
        return
    try:
        await waiter.clear(reply, session.lease_seconds)
    except (Busy, Unavailable) as reason:
        session.halt(reason)


class _Sending:
    """One effect, from its first intent until it is settled or the run halts."""

    def __init__(
        self,
        session: Session,
        io: Driver,
        declaration: EffectDeclaration,
        intent: Json,
        arguments: Arguments | None,
    ) -> None:
        self._session = session
        self._io = io
        self._declaration = declaration
        self._intent = intent
        # None when no caller is waiting for a result, and the effect is only to be settled.
        self._arguments = arguments
        self._waiter = Waiter(session.api, io, session.key, session.wait_seconds)
        self._failure: Exception | None = None
        self._spent = False
        self._missed_windows = 0

    async def settle(self) -> Any:
        try:
            while (result := await self._try()) is _UNSETTLED:
                pass
        except Halt as halt:
            halt.reason.__cause__ = halt.reason.__cause__ or self._failure
            raise
        return result

    async def _try(self) -> Any:
        session = self._session
        with session.in_flight():
            posted_at = now()
            reply = await self._post_intent()
            if reply.conflict is None:
                return await self._obey(reply.body, posted_at)
        if self._spent and not any(check.get("due") for check in reply.body.get("checks") or ()):
            self._give_up()
        await clear(session, self._io, self._waiter, reply, resends="resend" not in self._intent)
        return _UNSETTLED

    async def _post_intent(self) -> Reply:
        request = self._session.request("effects", self._intent, once=True)
        try:
            return await self._session.send(self._io, request)
        except (Halt, SafepointError):
            raise
        except BaseException:
            withdraw_later(self._session, request)
            raise

    async def _obey(self, grant: Json, posted_at: float) -> Any:
        if self._arguments is not None:
            self._session.effect_ids[(self._declaration.name, *self._intent["key"])] = grant["id"]
        if grant["action"] == "send":
            return await self._send(grant, posted_at)
        if self._arguments is None:
            return None
        if grant["action"] == "skip":
            return self._declaration.function.result(grant.get("result"))
        if grant["action"] == "refused":
            raise NotApplied(grant.get("error") or "")
        self._give_up()

    async def _send(self, grant: Json, posted_at: float) -> Any:
        session, io = self._session, self._io
        is_further = bool(grant.get("resend") or self._failure)
        try:
            arguments = self._arguments_for(grant)
        except DecodeError:
            await Outcome(grant, NOT_SENT).deliver(session, io)
            raise
        if is_further and not session.take("further send", grant["id"]):
            await Outcome(grant, NOT_SENT).deliver(session, io)
            self._give_up()
        try:
            result = await self._call(grant, arguments, posted_at)
        except _TooLate:
            if is_further:
                session.give_back("further send", grant["id"])
            return await self._missed_window(grant)
        except Exception as error:
            return await self._failed(grant, error, is_further=is_further)
        except BaseException as interruption:
            # Cancelled, or Ctrl-C: do not keep the caller. The server holds back other effects meanwhile.
            Outcome(grant, {"outcome": "unknown", "error": error_text(interruption)}).deliver_later(session)
            raise
        await self._applied(grant, result)
        return result

    def _arguments_for(self, grant: Json) -> Arguments:
        """A resend repeats the stored request, whatever the caller says this time."""
        function = self._declaration.function
        if self._arguments is not None:
            try:
                if not grant.get("resend") or function.store(self._arguments) == grant["request"]:
                    return self._arguments
            except EncodeError:
                pass  # The first call changed its own arguments.
        return function.restore(grant["request"])

    async def _call(self, grant: Json, arguments: Arguments, posted_at: float) -> Any:
        session, function = self._session, self._declaration.function
        # The intent renewed the lease after `posted_at`, so inside this window the lease holds too.
        closes_at = posted_at + min(SEND_WINDOW_SECONDS, session.lease_seconds)

        def call_in_time() -> Any:
            if session.halted or now() >= closes_at:
                raise _TooLate
            return function.apply(arguments)

        key = list(self._intent["key"])
        effect = Effect(function.name, key, dict(arguments), grant["idempotency_key"], grant["id"])
        with _context.inside(_context.Place(session, effect)):
            return await _drivers.call(self._io, call_in_time, is_async=function.is_async)

    async def _missed_window(self, grant: Json) -> object:
        await Outcome(grant, NOT_SENT).deliver(self._session, self._io)
        self._missed_windows += 1
        if self._missed_windows == _MAX_MISSED_WINDOWS:
            name = self._declaration.name
            self._session.halt(Unavailable(f"The server answers too slowly for {name} to be sent safely."))
        return _UNSETTLED

    async def _applied(self, grant: Json, result: object) -> None:
        session, function = self._session, self._declaration.function
        report = _checks.applied(function.name, result)
        effect = await Outcome(grant, report).deliver(session, self._io)
        try:
            for check in effect.get("checks") or ():
                await _checks.answer(session.api, self._io, check)
        except SafepointError as error:
            session.halt(
                Unavailable(f"{function.name} was applied, but what it changed is not read. {error}")
            )
        if _hints.needs_rebuilding(function.hint("return")):
            try:
                function.result(report.get("result"))
            except DecodeError as error:
                log.warning("A resumed run will fail at %s. %s", function.name, error)

    async def _failed(self, grant: Json, error: Exception, *, is_further: bool) -> object:
        is_definite = isinstance(error, (NotApplied, *self._declaration.not_applied_on))
        text = error_text(error)
        self._failure = error
        report = {"outcome": "not_applied" if is_definite else "unknown", "error": text}
        effect = await Outcome(grant, report).deliver(self._session, self._io)
        # A refusal settles only its own attempt: it says nothing about an earlier send.
        if is_definite and effect["state"] == "not_applied":
            if self._arguments is None:
                return None
            raise NotApplied(text) from error
        log.warning("It is not known whether %s %s happened. %s", effect["name"], effect["key"], text)
        if is_further:
            if self._declaration.verify is None and effect["state"] != "applied":
                self._give_up()
            # No send is left, but one more look may still find it.
            self._spent = True
            self._intent = self._intent | {"resend": True}
        return _UNSETTLED

    def _give_up(self) -> NoReturn:
        what = f"{self._declaration.name} {self._intent['key']}"
        last = f" The last error was {error_text(self._failure)}" if self._failure else ""
        self._session.halt(Unavailable(f"{what} was sent again and is still not settled.{last}"))
