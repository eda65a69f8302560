"""The edges of a run: claiming it, and completing or releasing it."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from safepoint._codec.encoding import encode
from safepoint._declare import registry
from safepoint._drivers import Driver, now
from safepoint._errors import Busy, Halt, Halted, Held, Suspended, UsageError, error_text
from safepoint._failures import is_cancellation
from safepoint._http.api import Json, Request, post, present
from safepoint._privacy.seal import Seal
from safepoint._runtime import (
    children,
    context,
    generators,
    outcomes,
    runs_api,
    settling,
    shutdown,
    streaming,
)
from safepoint._runtime.awaiting import Patience
from safepoint._runtime.connection import Connection
from safepoint._runtime.halts import halt_for
from safepoint._runtime.retry import Waiter
from safepoint._runtime.session import GRACE_SECONDS, Session
from safepoint._runtime.tracing import Span

log = logging.getLogger("safepoint")

T = TypeVar("T")

_PAUSE_POLL_SECONDS = (0.1, 2.0)
# Before a run has begun nothing is at stake, and a wrong address should show quickly.
_ENTRY_RETRY_SECONDS = 10.0


class Claim:
    """A stay in a run, from `enter` to `leave`."""

    def __init__(
        self, api: Connection, body: Json, wait_seconds: float | None, *, waits_for_lease: bool = True
    ) -> None:
        self.api = api
        self.body = body
        self.wait_seconds = wait_seconds
        self.waits_for_lease = waits_for_lease
        # Why this run could not go on, as against a run nested in it.
        self.halted: Halted | UsageError | None = None
        self._run_id = ""
        # The run whose code asks for this one, and has it on record.
        self._parent: Session | None = None
        self._waits_for_children = False
        self._paused_at: float | None = None
        self._patience = Patience(wait_seconds)

    async def enter(self, io: Driver, *, is_block: bool = False) -> Session:
        entrance = generators.entrance(is_block=is_block)
        span = Span("completed")
        try:
            with context.beside_generators() if entrance.host else nullcontext():
                outer = context.here().session
                span.start_claim(
                    self.body.get("entry"),
                    beside=bool(entrance.host),
                    enclosing=outer.span if outer else None,
                )
                claimed = await self._claim(io, span.trace_id)
            session = self._session = Session(self.api, claimed, self.wait_seconds)
        except BaseException as error:
            span.of_run(self._run_id)
            span.end(error)
            raise
        session.entrance, session.span, self._run_id = entrance, span, session.id
        try:
            span.of_run(session.id, session.epoch)
            session.start_heartbeats()
            session.unseal(is_undo=self.body.get("entry", "").startswith(registry.UNDO_ENTRY))
            shutdown.watch(session)
            context.enter(session)
            session.loose_ends.open()
            await settling.resend_at_claim(session, io, claimed.get("resends") or [])
        except BaseException as error:
            await self.leave(io, error, None)
            raise
        return session

    async def leave(self, io: Driver, error: BaseException | None, result: Any) -> None:
        """Raise the reason if the run halted. If this returns, `error` is the caller's to raise."""
        session = self._session
        try:
            if session.is_inherited:
                return
            if error is not None:
                await _fail(session, io, error)
                return
            try:
                await streaming.end_all(session, io)
                await _complete(session, io, result)
            except BaseException as failure:
                await _fail(session, io, failure)
                raise
        except BaseException as raised:
            error = raised
            raise
        finally:
            self.halted, self._waits_for_children = session.halted, session.waits_for_children
            session.close()
            shutdown.forget(session)
            context.leave(session)
            if not session.is_inherited:
                session.span.end(error)
            # Its traceback holds this frame, and the cycle would keep the caller's objects alive.
            del error
            if shutdown.is_terminating():
                # The process is about to die by its signal; the caller must not carry on meanwhile.
                await io.sleep(4 * GRACE_SECONDS)

    async def in_parent(self, io: Driver, attempt: Callable[[], Awaitable[T]]) -> T:
        """Try again if the parent finds that there is nothing to wait for any more."""
        try:
            return await attempt()
        except Halted as halted:
            if not await self.suspend_parent(io, halted):
                raise
        return await attempt()

    async def suspend_parent(self, io: Driver, halted: Halted) -> bool:
        """If this run waits or is held, its parent waits for its end. True if that has come already."""
        parent = self._parent
        if parent is None or parent.is_closed or not isinstance(halted, Suspended | Held | Busy):
            return False
        await children.wait_for(parent, io, [self.body["key"]])
        return isinstance(halted, Suspended | Held)

    async def join_parent(self, io: Driver) -> Session | None:
        # A restart carries on a run that other code had asked for.
        parent = children.parent_here(self.api) if self.waits_for_lease else None
        if parent and parent is not self._parent:
            self._parent = parent
            if (key := await children.record_one(parent, io, self.api, self.body)) != self.body["key"]:
                own = ("input", "title", "labels", "thread")
                self.body = {name: value for name, value in self.body.items() if name not in own} | {
                    "key": key
                }
        return self._parent

    async def outlasts(self, io: Driver, halted: Halted) -> bool:
        """Wait for another run, or with `wait_seconds` for a pause. Return whether to claim again."""
        if isinstance(halted, Suspended) and halted.awaits and self.waits_for_lease:
            # A claim would wake a parent that has just found that its children cannot go on.
            return not self._waits_for_children and await self._patience.outlasts(io, halted)
        if not (
            isinstance(halted, Suspended) and halted.pause and self.wait_seconds and self.waits_for_lease
        ):
            return False
        if self._paused_at is None:
            self._paused_at = now()
            log.warning("%s This call waits for up to %.0f s.", halted, self.wait_seconds)
        seconds, longest = _PAUSE_POLL_SECONDS
        while (left := self._paused_at + self.wait_seconds - now()) > 0:
            await io.sleep(min(seconds, left))
            seconds = min(2 * seconds, longest)
            # A claim would jump the line in which the server lets paused runs go on.
            if (await self.api.send(io, Request(f"/runs/{self._run_id}"))).body["status"] != "suspended":
                return True
        return False

    async def _claim(self, io: Driver, trace_id: str | None) -> Json:
        await self.join_parent(io)
        key = self.body["key"]
        waiter = Waiter(self.api, io, key, self.wait_seconds)
        seal = Seal(self.api.keys, self.api.keys.current, key)
        body = seal.start(self.body) | present(
            effects=registry.lasting_effects(),
            in_run=registry.checked_in_run() or None,
            replays=True,
            trace_id=trace_id,
        )
        retry_seconds = min(self.api.retry_seconds, _ENTRY_RETRY_SECONDS)
        # First, or the claim would find in doubt an effect whose outcome this machine knows.
        await outcomes.deliver_spooled(self.api, io, key, retry_seconds)
        reply = await runs_api.create(self.api, io, "/runs/claim", body | {"recheck": True}, retry_seconds)
        while reply.conflict:
            run = reply.body.get("run") or {}
            if reply.conflict == "key_taken":
                raise UsageError(reply.body["detail"])
            if reply.conflict == "seal_key_needed":
                self.api.keys.of_run(run)
            seal.open_finished(run)
            if reason := halt_for(reply):
                self._run_id = run.get("id", "")
                if not await self.outlasts(io, reason):
                    self.halted = reason
                    raise reason
                waiter = Waiter(self.api, io, key, self.wait_seconds)
            elif reply.conflict == "run_busy" and not self.waits_for_lease:
                raise Busy(f"Run {key!r} was taken by another worker.", url=run.get("url"))
            else:
                await waiter.clear(reply, run.get("policy", {}).get("lease_seconds", 0))
            reply = await self.api.send(io, post("/runs/claim", body, once=True), retry_seconds=retry_seconds)
        return reply.body


async def _complete(session: Session, io: Driver, result: Any) -> None:
    session.require_live()
    body = {"result": encode(result, f"the result of run {session.key!r}")}
    waiter = Waiter.inside(session, io)
    while True:
        await session.loose_ends.wait_for_calls(io, session.require_live)
        session.require_none_lost()
        for failure in list(session.failed_checks.values()):
            session.halt(
                Busy(f"Run {session.key!r} cannot complete on a premise that may have changed. {failure}")
            )
        with session.replay.telling() as passed:
            reply = await session.send(io, session.request("complete", body | passed, once=True))
        if not reply.conflict:
            return
        await settling.clear(session, io, waiter, reply)


async def _fail(session: Session, io: Driver, error: BaseException) -> None:
    halted = session.halted
    if halted is session.stopping and not isinstance(error, Halt | BaseExceptionGroup):
        # The error is why a stream's reader left, so the halt must not hide it.
        halted = None
    with nullcontext() if io.blocks else streaming.shielded():
        try:
            await streaming.end_all(session, io)
        finally:
            session.close()
            await io.offload(lambda: session.wait_for_calls(GRACE_SECONDS))
            await session.release(io, error_text(halted or error))
    if halted and not _outranks_halt(error, session):
        raise halted from halted.__cause__


def _outranks_halt(error: BaseException, session: Session) -> bool:
    """Ctrl-C, a cancellation and an outer run's halt go on as they are."""
    if isinstance(error, BaseExceptionGroup):
        return any(_outranks_halt(member, session) for member in error.exceptions)
    if isinstance(error, Halt):
        return error.owner is not session
    return is_cancellation(error)
