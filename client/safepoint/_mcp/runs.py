"""The runs that `safepoint mcp` holds for a model, which makes its own calls between two tool calls."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from anyio.lowlevel import checkpoint_if_cancelled

from safepoint._client import claim_body
from safepoint._drivers import AWAITING
from safepoint._errors import Busy, Halt, SafepointError, UsageError
from safepoint._http.api import Json, Reply, Request, post, present
from safepoint._runtime import shutdown
from safepoint._runtime.connection import Connection
from safepoint._runtime.halts import halt_for
from safepoint._runtime.outcomes import NOT_SENT, Outcome
from safepoint._runtime.retry import Waiter
from safepoint._runtime.session import GRACE_SECONDS, Session

log = logging.getLogger("safepoint")

# Longer than a default lease, and shorter than the minute after which hosts tend to give up on a tool.
WAIT_SECONDS = 40.0

_NOT_SENT = NOT_SENT | {"error": "The model never made the call."}


@dataclass
class OpenRun:
    session: Session
    # The send that was granted, until its outcome is reported.
    grant: Json = field(default_factory=dict)
    # The last report and its answer, for a model that repeats it because it never heard that answer.
    reported: tuple[str, Json, Json] | None = None


@dataclass
class _Call:
    """One tool call, which its host may cancel."""

    is_cancelled: bool = False
    # Takes back what the model would have had to act on.
    withdraw: Callable[[], Awaitable[object]] | None = None


class Runs:
    def __init__(self, api: Connection, policy: Json) -> None:
        self._api = api
        self._policy = policy
        self._open: dict[str, OpenRun] = {}
        # Hosts call tools in parallel. A run's calls go one at a time.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._cancelled: set[asyncio.Task[Any]] = set()

    async def open(self, key: str, title: str | None) -> Json:
        async def work(call: _Call) -> Json:
            resends = [] if await self._still_held(key) else await self._claim(call, key, title)
            run = self._open[key]
            session = run.session
            saved = await session.ask(AWAITING, Request(f"/runs/{session.id}/state"))
            briefing = await session.ask(AWAITING, Request(f"/runs/{session.id}/briefing"))
            return {
                "url": session.url,
                "resumed": session.epoch > 1,
                "state": saved["state"],
                "briefing": briefing["text"],
                **present(declare_again=resends or None, unreported_effect_id=run.grant.get("id")),
            }

        return await self._in_turn(key, work)

    async def write(self, key: str, route: str, body: Json, *, once: bool = False) -> Json:
        async def work(call: _Call) -> Json:
            session = self._run(key).session
            return await session.ask(AWAITING, session.request(route, body, once=once))

        return await self._in_turn(key, work)

    async def declare(self, key: str, intent: Json) -> Json:
        async def work(call: _Call) -> Json:
            run = self._run(key)
            _require_reported(run)
            order = await self._insist(call, run.session, "effects", intent)
            if order["action"] == "send":
                run.grant = order | {"name": intent["name"], "key": intent["key"]}
                call.withdraw = lambda: _withdraw(run)
            return order

        return await self._in_turn(key, work)

    async def report(self, key: str, effect_id: str, outcome: Json) -> Json:
        if outcome["outcome"] == "not_sent":
            outcome = _NOT_SENT

        async def work(call: _Call) -> Json:
            run = self._run(key)
            if run.grant.get("id") == effect_id:
                body = {"attempt": run.grant["attempt"], **outcome}
                # Not through the session: an outcome counts even when the lease has ended.
                reply = await self._api.send(AWAITING, post(f"/effects/{effect_id}/outcome", body, once=True))
                run.grant, run.reported = {}, (effect_id, outcome, reply.body)
            if run.reported and run.reported[:2] == (effect_id, outcome):
                return run.reported[2]
            # Any other outcome would be the model's guess, and would settle what is a person's to settle.
            raise UsageError(
                "Only an effect that declare_effect told you to send, since this server started, can be "
                "reported, and only once. A person settles any other in the console."
            )

        return await self._in_turn(key, work)

    async def complete(self, key: str, result: Json) -> Json:
        async def work(call: _Call) -> Json:
            run = self._run(key)
            _require_reported(run)
            await self._insist(call, run.session, "complete", result)
            self._close(key)
            return {"status": "completed"}

        return await self._in_turn(key, work)

    async def release(self, key: str, reason: str | None) -> Json:
        return await self._in_turn(key, lambda call: self._release(key, reason))

    async def finish_cancelled(self) -> None:
        """A host that goes away cancels its calls, and their intents are still to be withdrawn."""
        if self._cancelled:
            await asyncio.wait(self._cancelled, timeout=GRACE_SECONDS)

    async def _in_turn(self, key: str, work: Callable[[_Call], Coroutine[Any, Any, Json]]) -> Json:
        """A request that has left may take effect, so a cancelled call keeps its turn until it knows."""
        call, lock = _Call(), self._locks[key]
        await lock.acquire()
        task = asyncio.create_task(work(call))
        ending: asyncio.Task[Any] = task
        try:
            answer = await asyncio.shield(task)
            # The SDK drops the answer to a call that was cancelled just as that answer became ready.
            await checkpoint_if_cancelled()
            return answer
        except Halt as halt:
            raise halt.reason from None
        except asyncio.CancelledError:
            call.is_cancelled = True
            ending = asyncio.create_task(_take_back(call, task))
            self._cancelled.add(ending)
            ending.add_done_callback(self._cancelled.discard)
            raise
        finally:
            ending.add_done_callback(lambda _: lock.release())

    def _run(self, key: str) -> OpenRun:
        if key not in self._open:
            raise UsageError(f"Run {key!r} is not open. Call open_run first.")
        return self._open[key]

    async def _release(self, key: str, reason: str | None) -> Json:
        session = self._run(key).session
        self._close(key)
        await session.release(AWAITING, reason)
        return {"released": True}

    def _close(self, key: str) -> None:
        session = self._open.pop(key).session
        session.close()
        shutdown.forget(session)

    async def _still_held(self, key: str) -> bool:
        if run := self._open.get(key):
            with suppress(Halt):
                await run.session.ask(AWAITING, run.session.request("heartbeat", {}))
                return True
        return False

    async def _claim(self, call: _Call, key: str, title: str | None) -> list[Json]:
        body = claim_body(key, None, None, self._policy) | present(title=title)
        waiter = Waiter(self._api, AWAITING, key, WAIT_SECONDS)
        request = post("/runs/claim", body | {"recheck": True}, once=True)
        while (reply := await self._api.send(AWAITING, request)).conflict:
            if reply.conflict == "seal_key_needed":
                raise UsageError(f"Run {key!r} is sealed, and `safepoint mcp` does not open sealed runs.")
            if reason := halt_for(reply):
                raise reason
            await _wait(call, waiter, reply)
            request = post("/runs/claim", body, once=True)
        if key in self._open:
            self._close(key)
        session = Session(self._api, reply.body, WAIT_SECONDS)
        self._open[key] = OpenRun(session)
        session.start_heartbeats()
        shutdown.watch(session)
        call.withdraw = lambda: self._release(key, "The MCP host cancelled open_run.")
        return list(reply.body["resends"])

    async def _insist(self, call: _Call, session: Session, route: str, body: Json) -> Json:
        waiter = Waiter(self._api, AWAITING, session.key, WAIT_SECONDS)
        while (reply := await session.send(AWAITING, session.request(route, body, once=True))).conflict:
            if resends := reply.body.get("resends"):
                raise Busy(f"These effects are in doubt. Declare each again first: {resends}")
            await _wait(call, waiter, reply)
        return reply.body


async def _take_back(call: _Call, task: Awaitable[Json]) -> None:
    try:
        try:
            await task
        finally:
            if call.withdraw:
                await call.withdraw()
    except (Halt, SafepointError) as error:
        log.info("A cancelled call ended with %r.", error)


async def _withdraw(run: OpenRun) -> None:
    grant, run.grant = run.grant, {}
    await Outcome(grant, _NOT_SENT).deliver(run.session, AWAITING)


def _require_reported(run: OpenRun) -> None:
    # A host may drop an answer, or cancel a call that the model has acted on. Only the model knows which.
    if grant := run.grant:
        raise UsageError(
            f"Call report_effect for {grant['id']} ({grant['name']} {grant['key']!r}) first. If you never "
            "made that call, as when declare_effect was cancelled, report not_sent. "
            "If in doubt, report unknown."
        )


async def _wait(call: _Call, waiter: Waiter, reply: Reply) -> None:
    if not call.is_cancelled:
        # Checks are left to a probe or a worker. There is no code for them here, and a model can guess.
        await waiter.clear(Reply(reply.conflict, reply.body | {"checks": []}), 0)
    if call.is_cancelled:
        raise Busy("The call was cancelled while it waited.")
