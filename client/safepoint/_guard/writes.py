"""Carries out a host's writes as effects, one at a time."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from mcp.types import JSONRPCError, JSONRPCResponse

from safepoint._codec.decoding import decode
from safepoint._declare.mcp_options import Config, Settings
from safepoint._declare.mcp_tools import RESEND_SECONDS, Treatment
from safepoint._drivers import now
from safepoint._errors import Abandoned, Busy, Finished, Halt, Held, LeaseLost, SafepointError
from safepoint._guard import answers, look_ups
from safepoint._guard.calls import Call, Verdict
from safepoint._guard.link import Link
from safepoint._guard.recent import Recent, Write
from safepoint._guard.runs import POLL_SECONDS, WAIT_SECONDS, Runs
from safepoint._guard.sending import Sending
from safepoint._http.api import Json, present, refusal
from safepoint._privacy.secrets import Secrets
from safepoint._runtime.attempts import SEND_WINDOW_SECONDS
from safepoint._runtime.connection import Connection
from safepoint._runtime.session import Session

log = logging.getLogger("safepoint")

Message = JSONRPCResponse | JSONRPCError

_TEND_SECONDS = 5.0
_IN_DOUBT = "A write is in doubt."


class Writes:
    def __init__(
        self, api: Connection, link: Link, tools: Config, label: str, server: Callable[[], str]
    ) -> None:
        self._link, self._tools, self._server = link, tools, server
        self._recent = Recent()
        self._runs = Runs(api, label, self._recent, partial(look_ups.answer, api, link, tools))
        self._turn = asyncio.Lock()
        # The call whose turn it is, and since when.
        self._current: Call | None = None
        self._began_at = now()
        self._is_stopped = False

    async def carry_out(self, call: Call) -> Message:
        turn = asyncio.ensure_future(self._turn.acquire())
        while not (await asyncio.wait([turn], timeout=WAIT_SECONDS))[0]:
            if self._current and now() - self._began_at >= WAIT_SECONDS and turn.cancel():
                return answers.error(call, answers.still_running(self._current.name))
        self._current, self._began_at = call, now()
        try:
            return await self._insist(call)
        except SafepointError as reason:
            return answers.error(call, await self._refusal(call, reason))
        finally:
            self._current = None
            self._turn.release()

    async def tend(self) -> None:
        """Between writes: answer look-ups, take back a lost lease, and end a run before it is too old."""
        while True:
            await asyncio.sleep(_TEND_SECONDS)
            async with self._turn:
                with suppress(Halt, SafepointError):
                    session = await self._session_if_free()
                    if session and not self._recent.doubts and self._runs.is_ageing(now() - self._began_at):
                        await self._runs.complete(session)

    def stop(self) -> None:
        """Send nothing more."""
        self._is_stopped = True
        self._runs.say_leaving()

    async def end(self, *, is_clean: bool) -> None:
        async with self._turn:
            if is_clean and self._recent.is_at_rest:
                self._runs.say_heard()
            with suppress(Halt, SafepointError):
                if is_clean and (session := await self._session_if_free()) and self._recent.is_at_rest:
                    await self._runs.complete(session)
            with suppress(SafepointError):
                await self._runs.let_go("The MCP host went away, and may not have had the last answer.")

    async def _session_if_free(self) -> Session | None:
        runs = self._runs
        if runs.run and not runs.session:
            await runs.let_go("The guard lost touch with Safepoint.")
            if await runs.status() in ("ready", "interrupted", "running"):
                await runs.claim(self._server(), recheck=False)
        return runs.session

    async def _insist(self, call: Call) -> Message:
        deadline = now() + WAIT_SECONDS
        while not (call.cancelled.done() or self._is_stopped):
            try:
                if answer := await self._try(call):
                    return answer
            except Halt as halt:
                # The next claim finds out what stands.
                if not isinstance(halt.reason, LeaseLost | Abandoned | Finished):
                    raise halt.reason from None
            if now() > deadline and not self._recent.same_as(call):
                raise Busy("Safepoint could not clear it in time. Try again in a minute.")
        return answers.error(call, "Not sent, because it was cancelled.")

    async def _try(self, call: Call) -> Message | None:
        """None if it must be tried again."""
        runs, recent = self._runs, self._recent
        await runs.find(call)
        if (session := runs.session) is None or recent.doubts:
            session, resends = await runs.claim(self._server())
            if resends:
                await self._resend(session, resends[0], call)
                return None
        if answer := self._from_record(call):
            return answer
        failed = recent.failed if call.treatment is Treatment.WRITE else None
        failed = failed if failed and failed.is_like(call) else None
        earlier = failed or recent.taken_up_by(call)
        intent = call.intent(self._server(), earlier.key if earlier else call.key)
        if failed:
            # The tool has answered, so that call is no longer on its way.
            intent.setdefault("settle_seconds", 1)
        if (sending := await self._declare(session, intent, call.settings, call.secrets)) is None:
            return None
        sending.is_owed = bool(earlier and earlier.is_owed)
        if sending.grant["action"] != "send":
            return self._instead(call, sending)
        if sending.grant["resend"]:
            await self._send_stored(sending, call)
            return None
        if call.cancelled.done() or self._is_stopped:
            await sending.report(Verdict.NOT_RUN, "The host cancelled the call.")
            return None
        if failed:
            return await self._doubt_failure(call, sending, failed)
        return await self._send(call, sending)

    def _from_record(self, call: Call) -> Message | None:
        unheard, same = self._recent.unheard, self._recent.same_as(call)
        # Much later, an equal call is as likely to be a new action, so the model must say which it is.
        if same and time.time() - same.at < RESEND_SECONDS:
            call.take_back = partial(unheard.update, {same.id: unheard.pop(same.id)})
            return answers.stored(call, same)
        if not (writes := self._recent.to_tell(call)):
            return None
        call.take_back = partial(unheard.update, {write.id: write for write in writes})
        unheard.update({write.id: replace(write, told_in=call.batch) for write in writes})
        return answers.error(call, answers.already(writes))

    async def _declare(
        self, session: Session, intent: Json, settings: Settings, secrets: Secrets
    ) -> Sending | None:
        posted_at = now()
        reply = await self._runs.declare(session, intent)
        if reply.body.get("action") == "refused" and settings.key and not reply.body["already_applied"]:
            # After a claim, an old refusal is given once more for the sake of a replay. This is none.
            reply = await self._runs.declare(session, intent)
        if reply.conflict in ("checks_needed", "effect_in_flight"):
            # Another run has sent an effect that this one shares. A claim makes any look-up or resend.
            if reply.body.get("checks") or reply.body.get("resends"):
                await self._runs.let_go(_IN_DOUBT)
            await asyncio.sleep(POLL_SECONDS)
            return None
        if reply.conflict:
            raise refusal(reply.body)
        sending = Sending(session, intent, reply.body, settings, secrets)
        if reply.body["action"] == "send" and now() - posted_at > min(
            SEND_WINDOW_SECONDS, session.lease_seconds
        ):
            # As after a laptop's sleep. By now it may have been written off.
            await sending.withdraw()
            await self._runs.let_go("Safepoint's answer came too late to act on.")
            return None
        return sending

    async def _send(self, call: Call, sending: Sending) -> Message | None:
        recent = self._recent
        owed = [write for write in recent.unsent if write.is_owed and not write.is_like(call)]
        recent.note_send(call, sending.grant["id"])
        is_first, call.was_sent = not call.was_sent, True
        verdict, error, answer = await sending.send(self._link, call.request, call.cancelled)
        write = _write(call, sending, result=answer and answer.result, error=error)
        if verdict is Verdict.UNKNOWN:
            await self._note_doubt(call, sending)
            needs_person = call.treatment is Treatment.WRITE and not call.settings.verify
            in_doubt = partial(answers.in_doubt, call, url=sending.session.url, needs_person=needs_person)
            if answer and isinstance(answer.message, JSONRPCResponse):
                return answers.with_note(answer.message, in_doubt(""))
            # A server that has died is started again at once. One that is only slow is still at work.
            return None if answer and is_first and not needs_person else answers.error(call, in_doubt(error))
        if verdict is Verdict.FAILED:
            recent.failed = replace(write, hidden=call.hidden)
        elif verdict is Verdict.NEEDS_INPUT:
            recent.unsent.append(replace(write, is_owed=sending.is_owed, was_sent=False))
        elif verdict is Verdict.APPLIED:
            call.take_back = partial(recent.unheard.update, {write.id: write})
        if answer is None:
            return answers.error(call, f"Not sent. {error}")
        if verdict is Verdict.APPLIED and owed and isinstance(answer.message, JSONRPCResponse):
            return answers.with_note(answer.message, answers.did_not_happen(owed))
        return answer.message

    async def _doubt_failure(self, call: Call, sending: Sending, failed: Write) -> Message | None:
        """Nothing is sent. The effect becomes unknown, which is how a look-up or a person is asked."""
        cause = f"The same call has just failed, which does not prove that it changed nothing: {failed.error}"
        self._recent.failed = None
        await sending.report(Verdict.UNKNOWN, f"Not sent again. {cause}", cut_short=True)
        await self._note_doubt(call, sending)
        if call.settings.verify:
            return None
        text = answers.in_doubt(call, cause, sending.session.url, needs_person=True)
        return answers.error(call, f"Not sent. {text}")

    async def _resend(self, session: Session, unknown: Json, call: Call) -> None:
        intent = present(**{name: unknown[name] for name in ("name", "key", "scope")}, resend=True)
        sending = await self._declare(
            session, intent, self._tools.get(unknown["name"], Settings()), Secrets()
        )
        if sending and sending.grant["action"] == "send":
            await self._send_stored(sending, call)

    async def _send_stored(self, sending: Sending, call: Call) -> None:
        """Settle an idempotent tool's doubt, by sending the arguments that are on record."""
        arguments = decode(sending.session.seal.open_request(sending.grant["request"], sending.intent))
        request = self._link.own_request(
            "tools/call", {"name": sending.intent["name"], "arguments": arguments}
        )
        self._recent.doubts.add(sending.grant["id"])
        verdict, error, answer = await sending.send(self._link, request, call.cancelled)
        if verdict is not Verdict.APPLIED and (answer is None or verdict is Verdict.NOT_RUN):
            # The server is away, and trying on at once would use up the resends.
            raise Busy(error)

    def _instead(self, call: Call, sending: Sending) -> Message:
        grant, intent, seal = sending.grant, sending.intent, sending.session.seal
        if grant["action"] == "refused" and not grant["already_applied"]:
            return answers.error(call, f"Not sent. {seal.open_error(grant['error'] or '', intent)}")
        self._recent.unheard.pop(grant["id"], None)
        write = _write(call, sending, result=decode(seal.open_result(grant["result"], intent)))
        # A project-wide key may have been used by a Python function, or by another server's tool.
        write.is_own_result = grant["result_by"] == "worker" and grant["function"] == intent["function"]
        return (
            answers.stored(call, write)
            if grant["action"] == "skip"
            else answers.error(call, answers.key_used(call))
        )

    async def _note_doubt(self, call: Call, sending: Sending) -> None:
        self._recent.doubts.add(sending.grant["id"])
        log.warning("It is not known whether %s took effect. See %s", call.name, sending.session.url)
        await self._runs.let_go(_IN_DOUBT)

    async def _refusal(self, call: Call, reason: SafepointError) -> str:
        writes: list[Write] = []
        if self._runs.run and isinstance(reason, Held | Busy):
            with suppress(SafepointError):
                writes = await self._runs.writes()
        url = self._runs.run.get("url", "")
        log.warning("A call of %s was stopped. %s", call.name, reason)
        if call.was_sent and self._recent.doubts:
            return answers.in_doubt(call, "Its answer was lost.", url, needs_person=isinstance(reason, Held))
        return answers.refusal(call, reason, writes, url)


def _write(call: Call, sending: Sending, *, result: object, error: str = "") -> Write:
    grant = sending.grant
    return Write(
        id=grant["id"],
        name=call.name,
        key=grant["key"],
        arguments=call.public,
        state="not_applied" if error else "applied",
        at=time.time(),
        result=result,
        error=error,
    )
