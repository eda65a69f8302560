"""One send that Safepoint has granted: passing it to the MCP server, and reporting what came of it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp.types import JSONRPCRequest

from safepoint._declare.mcp_options import Settings
from safepoint._drivers import POOLED
from safepoint._errors import EncodeError, Halt
from safepoint._guard import calls
from safepoint._guard.calls import Verdict
from safepoint._guard.link import Answer, Link
from safepoint._http.api import Json
from safepoint._privacy.secrets import Secrets
from safepoint._runtime.outcomes import NOT_SENT, Outcome
from safepoint._runtime.session import Session

# An answer often crosses its cancellation, and then nobody need be asked.
_CROSSING_SECONDS = 0.5


@dataclass
class Sending:
    session: Session
    intent: Json
    grant: Json
    settings: Settings
    secrets: Secrets
    # It stays owed, and approved, through the rounds in which a tool asks for input.
    is_owed: bool = False

    async def send(
        self, link: Link, request: JSONRPCRequest, cancelled: asyncio.Future[None]
    ) -> tuple[Verdict, str, Answer | None]:
        """Return the verdict, the error's words, and the answer if there is one."""
        arguments, coming = (request.params or {}).get("arguments") or {}, link.ask(request)
        endings: list[asyncio.Future[Any]] = [coming, cancelled]
        await asyncio.wait(
            endings, timeout=self.settings.timeout_seconds, return_when=asyncio.FIRST_COMPLETED
        )
        if coming.done():
            verdict, error = calls.judge(answer := coming.result(), arguments, self.settings)
            await self.report(verdict, error, answer.result)
            return verdict, error, answer
        error = "The host cancelled the call."
        if not cancelled.done():
            error = f"The MCP server gave no answer within {self.settings.timeout_seconds:g} s."
        if link.take_back(request):
            await self.report(Verdict.NOT_RUN, error)
            return Verdict.NOT_RUN, error, None
        if cancelled.done():
            link.cancel(request.id)
            await asyncio.wait([coming], timeout=_CROSSING_SECONDS)

        def take_success(_: object) -> None:
            """An error may only say that the call was cut off, at any point of its work."""
            if calls.judge(coming.result(), arguments, self.settings)[0] is Verdict.APPLIED:
                self._outcome(Verdict.APPLIED, "", coming.result().result).deliver_later(self.session)

        if coming.done() and calls.judge(coming.result(), arguments, self.settings)[0] is Verdict.APPLIED:
            await self.report(Verdict.APPLIED, "", coming.result().result)
            return Verdict.APPLIED, "", coming.result()
        await self.report(Verdict.UNKNOWN, error, cut_short=cancelled.done())
        coming.add_done_callback(take_success)
        return Verdict.UNKNOWN, error, None

    async def report(
        self, verdict: Verdict, error: str, result: Json | None = None, *, cut_short: bool = False
    ) -> None:
        await self._deliver(self._outcome(verdict, error, result, cut_short=cut_short))

    async def withdraw(self) -> None:
        await self._deliver(Outcome(self.grant, NOT_SENT))

    async def _deliver(self, outcome: Outcome) -> None:
        # It is spooled if Safepoint is away. The model must still get the tool's answer.
        with suppress(Halt):
            await outcome.deliver(self.session, POOLED)

    def _outcome(
        self, verdict: Verdict, error: str, result: Json | None, *, cut_short: bool = False
    ) -> Outcome:
        try:
            report = calls.report(verdict, error, result, self.secrets)
        except EncodeError:
            report = {"outcome": "applied"}
        if cut_short:
            report["cut_short"] = True
        if verdict is Verdict.NEEDS_INPUT and self.is_owed:
            report["sent"] = False
        return Outcome(self.grant, self.session.seal.of_effect(self.intent).report(report, self.intent))
