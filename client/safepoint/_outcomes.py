"""Delivers what became of an attempt, whatever happens to the run that made it."""

import logging
import time
from contextlib import suppress

from safepoint._api import Api, Json, Request, post, refuses_payload
from safepoint._drivers import BLOCKING, Driver, drive
from safepoint._errors import SafepointError, Unavailable
from safepoint._session import Session

log = logging.getLogger("safepoint")

NOT_SENT: Json = {"outcome": "not_applied", "sent": False, "error": "The function was never called."}
_BACKGROUND_PAUSE_SECONDS = 2.0


class Outcome:
    def __init__(self, grant: Json, report: Json) -> None:
        self._path = f"/effects/{grant['id']}/outcome"
        self._attempt = grant["attempt"]
        self._report = report
        self._request: Request | None = None

    async def deliver(self, session: Session, io: Driver) -> Json:
        """Return the effect as the server has it. If that fails, halt, and retry in the background."""
        try:
            return await self._send(session.api, io)
        except SafepointError as error:
            self.deliver_later(session)
            # An ordinary exception here would read as a failure of the tool, and invite another call.
            session.halt(Unavailable(f"The outcome of an effect is not recorded yet. {error}"))
        except BaseException:
            self.deliver_later(session)
            raise

    def deliver_later(self, session: Session) -> None:
        session.in_background(lambda: self.insist(session.api))

    def insist(self, api: Api) -> None:
        while True:
            try:
                drive(self._send(api, BLOCKING))
            except Unavailable:
                time.sleep(_BACKGROUND_PAUSE_SECONDS)
                continue
            except SafepointError as error:
                log.error(
                    "The outcome %r was not taken at %s. %s", self._report["outcome"], self._path, error
                )
            return

    async def _send(self, api: Api, io: Driver) -> Json:
        try:
            if self._request is None:
                # A second `unknown` would restart settle time; a second `applied` changes nothing.
                once = self._report["outcome"] != "applied"
                self._request = post(self._path, {"attempt": self._attempt, **self._report}, once=once)
            return (await api.send(io, self._request)).body
        except SafepointError as error:
            if "result" not in self._report or not refuses_payload(error):
                raise
            log.warning("%s The effect is recorded as applied, with no result.", error)
        self._report, self._request = {"outcome": "applied", "result_missing": True}, None
        return await self._send(api, io)


def withdraw_later(session: Session, intent: Request) -> None:
    """Close the attempt that an interrupted intent may have opened. Posting it again tells whether it did."""

    def withdraw() -> None:
        with suppress(SafepointError):
            reply = drive(session.api.send(BLOCKING, intent))
            if reply.body.get("action") == "send":
                Outcome(reply.body, NOT_SENT).insist(session.api)

    session.in_background(withdraw)
