"""Delivers what became of an attempt, whatever happens to the run that made it."""

import logging
import time
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from safepoint._drivers import BLOCKING, Driver, drive
from safepoint._errors import ApiError, SafepointError, Unavailable
from safepoint._http.api import Api, Json, Request, TooLargeForProxy, post, refusal, refuses_payload
from safepoint._http.spool import discard
from safepoint._runtime.connection import Connection
from safepoint._runtime.session import Session

log = logging.getLogger("safepoint")

NOT_SENT: Json = {"outcome": "not_applied", "sent": False, "error": "The function was never called."}
_BACKGROUND_PAUSE_SECONDS = 2.0
_OTHERS_AT_ONCE = 20


class Outcome:
    """`report` is as it travels: sealed, if the run is, and with no secret in it."""

    def __init__(self, grant: Json, report: Json) -> None:
        self._effect_id, self._attempt = grant["id"], grant["attempt"]
        self._report = report
        # A second `unknown` would restart settle time; a second `applied` changes nothing.
        self._idempotency_key = None if report["outcome"] == "applied" else uuid.uuid4().hex
        self._file: Path | None = None
        self._was_spooled = False

    @classmethod
    def spooled(cls, entry: Json, file: Path) -> "Outcome":
        outcome = cls({"id": quote(entry["effect"], safe=""), "attempt": entry["attempt"]}, entry["report"])
        outcome._idempotency_key, outcome._file = entry["idempotency_key"], file
        return outcome

    async def deliver(self, session: Session, io: Driver) -> Json:
        """Return the effect as the server has it. If that fails, halt, and retry in the background."""
        try:
            try:
                return await self.send(session.api, io, retry_seconds=0)
            except Unavailable:
                # Before the retries, since the process may not live through them.
                self._spool(session)
            return await self.send(session.api, io)
        except SafepointError as error:
            self.deliver_later(session)
            # An ordinary exception here would read as a failure of the tool, and invite another call.
            session.halt(Unavailable(f"The outcome of an effect is not recorded yet. {error}"))
        except BaseException:
            self.deliver_later(session)
            raise

    def deliver_later(self, session: Session) -> None:
        self._spool(session)
        session.in_background(lambda: self._insist(session.api))

    async def send(self, api: Api, io: Driver, retry_seconds: float | None = None) -> Json:
        path = f"/effects/{self._effect_id}/outcome"
        try:
            body = post(path, {"attempt": self._attempt, **self._report}).body
            request = Request(path, body, self._idempotency_key)
            reply = await api.send(io, request, retry_seconds=retry_seconds)
        except SafepointError as error:
            if not refuses_payload(error):
                raise
            if "result" not in self._report:
                if isinstance(error, ApiError):
                    discard(self._file)
                raise
            log.warning("%s The effect is recorded as applied, with no result.", error)
            self._report = {"outcome": "applied", "result_missing": True}
            return await self.send(api, io, retry_seconds)
        if reply.conflict:
            raise refusal(reply.body)
        discard(self._file)
        return reply.body

    def _spool(self, session: Session) -> None:
        if not self._was_spooled:
            self._was_spooled = True
            entry = {"effect": self._effect_id, "attempt": self._attempt, "report": self._report}
            self._file = session.api.spool.keep(
                session.key, entry | {"idempotency_key": self._idempotency_key}
            )

    def _insist(self, api: Api) -> None:
        while True:
            try:
                drive(self.send(api, BLOCKING))
            except Unavailable:
                time.sleep(_BACKGROUND_PAUSE_SECONDS)
                continue
            except SafepointError as error:
                outcome = self._report["outcome"]
                log.error("The outcome %r of effect %s was not taken. %s", outcome, self._effect_id, error)
            return


async def deliver_spooled(
    api: Connection, io: Driver, run_key: str | None = None, retry_seconds: float = 0
) -> None:
    """Deliver what any process has left on this machine: all of that run's, and some of the rest."""
    own, others = api.spool.waiting(run_key)
    too_large = None
    for file in [*own, *others[:_OTHERS_AT_ONCE]]:
        if (entry := api.spool.read(file)) is None:
            continue
        try:
            effect = await Outcome.spooled(entry, file).send(api, io, retry_seconds if file in own else 0)
        except Unavailable as error:
            # So that one which always fails does not stand in front of the rest.
            api.spool.failed.add(file)
            if not isinstance(error, TooLargeForProxy):
                return
            if file in own:
                # The run would find that effect in doubt, though its outcome is known.
                too_large = error
        except SafepointError as error:
            api.spool.refused.add(file)
            level = logging.WARNING if file in own else logging.INFO
            log.log(level, "The spooled outcome %s was not taken from this agent. %s", file, error)
        else:
            log.info("Delivered the spooled outcome of %s %s.", effect["name"], effect["key"])
    if too_large:
        raise too_large


def withdraw_later(session: Session, intent: Request) -> None:
    """Close the attempt that an interrupted intent may have opened. Posting it again tells whether it did."""

    def withdraw() -> None:
        with suppress(SafepointError):
            reply = drive(session.api.send(BLOCKING, intent))
            if reply.body.get("action") == "send":
                Outcome(reply.body, NOT_SENT).deliver_later(session)

    session.in_background(withdraw)
