"""The runs that `safepoint mcp` holds for a model, which makes its own calls between two tool calls."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from safepoint import _shutdown
from safepoint._api import Json, Reply, Request, post, present
from safepoint._client import claim_body
from safepoint._connection import Connection
from safepoint._drivers import AWAITING
from safepoint._errors import Busy, Halt, UsageError
from safepoint._halts import halt_for
from safepoint._session import Session
from safepoint._waiting import Waiter

# Longer than a default lease, and shorter than the minute after which hosts tend to give up on a tool.
WAIT_SECONDS = 40.0


@dataclass
class OpenRun:
    session: Session
    # The send that was granted, until its outcome is reported.
    grant: Json = field(default_factory=dict)


class Runs:
    def __init__(self, api: Connection, policy: Json) -> None:
        self._api = api
        self._policy = policy
        self._open: dict[str, OpenRun] = {}
        # Hosts call tools in parallel. A run's calls go one at a time.
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def open(self, key: str, title: str | None) -> Json:
        async with self._locks[key]:
            resends = [] if await self._still_held(key) else await self._claim(key, title)
        async with self.held(key) as run:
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

    @asynccontextmanager
    async def held(self, key: str) -> AsyncIterator[OpenRun]:
        async with self._locks[key]:
            if key not in self._open:
                raise UsageError(f"Run {key!r} is not open. Call open_run first.")
            try:
                yield self._open[key]
            except Halt as halt:
                raise halt.reason from None

    async def declare(self, key: str, intent: Json) -> Json:
        async with self.held(key) as run:
            _require_reported(run)
            order = await self._insist(run.session, "effects", intent)
            if order["action"] == "send":
                run.grant = order
            return order

    async def report(self, key: str, effect_id: str, outcome: Json) -> Json:
        async with self.held(key) as run:
            # Any other outcome would be the model's guess, and would settle what is a person's to settle.
            if run.grant.get("id") != effect_id:
                raise UsageError(
                    "Only an effect that declare_effect told you to send, since this server started, can be "
                    "reported, and only once. A person settles any other in the console."
                )
            body = {"attempt": run.grant["attempt"], **outcome}
            # Not through the session: an outcome counts even when the lease has ended.
            reply = await self._api.send(AWAITING, post(f"/effects/{effect_id}/outcome", body, once=True))
            run.grant = {}
            return reply.body

    async def complete(self, key: str, result: Json) -> None:
        async with self.held(key) as run:
            _require_reported(run)
            await self._insist(run.session, "complete", result)
            self._close(key)

    async def release(self, key: str, reason: str | None) -> None:
        async with self.held(key) as run:
            self._close(key)
            await run.session.release(AWAITING, reason)

    def _close(self, key: str) -> None:
        session = self._open.pop(key).session
        session.close()
        _shutdown.forget(session)

    async def _still_held(self, key: str) -> bool:
        if run := self._open.get(key):
            with suppress(Halt):
                await run.session.ask(AWAITING, run.session.request("heartbeat", {}))
                return True
        return False

    async def _claim(self, key: str, title: str | None) -> list[Json]:
        body = claim_body(key, None, None, self._policy) | present(title=title)
        waiter = Waiter(self._api, AWAITING, key, WAIT_SECONDS)
        request = post("/runs/claim", body | {"recheck": True}, once=True)
        while (reply := await self._api.send(AWAITING, request)).conflict:
            if reply.conflict == "seal_key_needed":
                raise UsageError(f"Run {key!r} is sealed, and `safepoint mcp` does not open sealed runs.")
            if reason := halt_for(reply):
                raise reason
            await _wait(waiter, reply)
            request = post("/runs/claim", body, once=True)
        if "epoch" not in reply.body:
            raise self._api.foreign_answer(200)
        if key in self._open:
            self._close(key)
        session = Session(self._api, reply.body, WAIT_SECONDS)
        self._open[key] = OpenRun(session)
        session.start_heartbeats()
        _shutdown.watch(session)
        return list(reply.body["resends"])

    async def _insist(self, session: Session, route: str, body: Json) -> Json:
        waiter = Waiter(self._api, AWAITING, session.key, WAIT_SECONDS)
        while (reply := await session.send(AWAITING, session.request(route, body, once=True))).conflict:
            if resends := reply.body.get("resends"):
                raise Busy(f"These effects are in doubt. Declare each again first: {resends}")
            await _wait(waiter, reply)
        return reply.body


def _require_reported(run: OpenRun) -> None:
    if run.grant:
        raise UsageError(f"Call report_effect for {run.grant['id']} first. If in doubt, report unknown.")


async def _wait(waiter: Waiter, reply: Reply) -> None:
    # Checks are left to a probe or a worker. There is no code for them here, and a model can guess.
    await waiter.clear(Reply(reply.conflict, reply.body | {"checks": []}), 0)
