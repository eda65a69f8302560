"""The run that a guard writes in: finding one that a dead guard left, claiming it, and ending it."""

import asyncio
import os
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlencode

from safepoint._client import claim_body
from safepoint._codec.decoding import decode
from safepoint._declare import options
from safepoint._drivers import AWAITING, POOLED, now
from safepoint._errors import Abandoned, ApiError, Busy, Finished, Halt, Held, Unavailable
from safepoint._guard.calls import NOT_RUN, Call
from safepoint._guard.locks import Lock, Locks
from safepoint._guard.recent import Recent, Write
from safepoint._http.api import Json, Reply, Request, post, refusal
from safepoint._privacy.seal import Seal
from safepoint._runtime import outcomes
from safepoint._runtime.connection import Connection
from safepoint._runtime.halts import halt_for
from safepoint._runtime.session import Session

# Longer than a default lease, and shorter than the minute after which hosts tend to give up on a tool.
WAIT_SECONDS = 40.0
POLL_SECONDS = 0.25
_CHECK_WAIT_SECONDS = 3.0
# A model never replays, and a host that is refused or put to sleep again and again is in no crash loop.
# Many hosts are never closed, only killed.
_POLICY = {"check_replay": False, "max_resumes": 1000, "open_ended": True}
_UNFINISHED = [("status", each) for each in ("running", "interrupted", "ready", "held", "suspended")]
_KEY = re.compile(r"guard-[\w-]+", re.ASCII)


class _Sibling(Exception):
    """The run at hand has gone to a live guard on another machine."""


class Runs:
    def __init__(
        self, api: Connection, label: str, recent: Recent, look_up: Callable[[Json], Awaitable[None]]
    ) -> None:
        self._api, self._label, self._recent, self._look_up = api, label, recent, look_up
        self._holder: str = claim_body(label, None, None, {})["holder"]
        self._locks = Locks(self._holder)
        self._lock: Lock | None = None
        self._has_looked = self._is_inherited = False
        self._session: Session | None = None
        # An intent whose answer never came, and which may have been granted.
        self._unanswered: Request | None = None
        # The run at hand, as Safepoint last told of it.
        self.run: Json = {}

    @property
    def session(self) -> Session | None:
        return None if self._session is None or self._session.halted else self._session

    async def find(self, call: Call) -> None:
        """Before the first write: take over a run that a dead guard has left."""
        if self._has_looked:
            return
        runs = await self._orphans()
        if len(runs) > 1:
            # Several hosts have died. This one is most likely that whose last write it repeats.
            likeness = {run["id"]: _likeness(await self._writes(run), call) for run in runs}
            runs.sort(key=lambda run: likeness[run["id"]], reverse=True)
        for run in runs:
            if lock := self._locks.take(run["key"]):
                self._lock, self.run, self._is_inherited = lock, run, not lock.was_heard
                break
        self._has_looked = True

    async def claim(self, server: str, *, recheck: bool = True) -> tuple[Session, list[Json]]:
        """Claim the run at hand, or a new one. Also return the effects that must be sent again."""
        await self.let_go("The guard starts again from the record.")
        while True:
            if self._lock is None:
                key = f"guard-{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"
                self._lock = self._locks.take(key) or Lock(key, self._holder, None)
            try:
                claimed = await self._claim(self._lock, server, recheck=recheck)
            except (Abandoned, Finished, _Sibling):
                self._recent.leave(await self._learn())
                self._drop()
                continue
            if claimed["epoch"] > 1 or self._is_inherited:
                await self._learn()
            session = self._session = Session(self._api, claimed, WAIT_SECONDS)
            session.start_heartbeats()
            return session, list(claimed["resends"])

    async def status(self) -> str:
        self.run = (await self._api.send(AWAITING, Request(f"/runs/{self.run['id']}"))).body
        return str(self.run["status"])

    async def declare(self, session: Session, intent: Json) -> Reply:
        request = session.request("effects", intent, once=True)
        try:
            return await session.send(POOLED, request)
        except Halt as halt:
            if isinstance(halt.reason, Unavailable):
                self._unanswered = request
            raise

    async def writes(self) -> list[Write]:
        return await self._writes(self.run)

    async def let_go(self, why: str) -> None:
        if (session := self._session) is None:
            return
        if self._unanswered:
            with suppress(ApiError):
                await self._withdraw(self._unanswered)
        self._session = self._unanswered = None
        session.close()
        await outcomes.deliver_spooled(self._api, AWAITING, session.key)
        await session.release(AWAITING, why)

    async def complete(self, session: Session) -> None:
        try:
            await session.ask(AWAITING, session.request("complete", {}, once=True))
        except Halt as halt:
            if not (isinstance(halt.reason, Held) and _only_owes(halt.reason.findings)):
                raise
        session.close()
        self._session, self._recent.unsent = None, []
        self._drop()

    def is_ageing(self, quiet_seconds: float) -> bool:
        """Whether it is halfway to a limit at which it would be abandoned, and land on somebody's list."""
        policy, age = self.run["policy"], time.time() - _seconds(self.run["created_at"])
        return bool(quiet_seconds > policy["max_idle_seconds"] / 2 or age > policy["max_age_seconds"] / 2)

    def say_leaving(self) -> None:
        if self._lock:
            self._lock.say_leaving()

    def say_heard(self) -> None:
        if self._lock and not self._is_inherited:
            self._lock.say_heard()

    async def _withdraw(self, intent: Request) -> None:
        """If it was granted, posting it again gives the attempt, and so spares a person a doubt."""
        if any(write.is_in_doubt for write in await self.writes()):
            grant = (await self._api.send(AWAITING, intent)).body
            if grant.get("action") == "send":
                report = {"outcome": "not_applied", "error": f"{NOT_RUN}Safepoint did not answer in time."}
                await outcomes.Outcome(grant, report).send(self._api, AWAITING)

    def _drop(self) -> None:
        if self._lock:
            self._lock.close(is_over=True)
        self._lock, self.run = None, {}

    async def _orphans(self) -> list[Json]:
        """Oldest first. No lock reaches another machine, so there only a heartbeat shows a guard to live."""
        locks, deadline = self._locks, now() + WAIT_SECONDS
        first_beats: dict[str, str] = {}
        while True:
            leaving = set(filter(locks.is_leaving, locks.orphans))
            found = await self._api.every_row(
                AWAITING, f"/runs?{urlencode([('label', self._label), *_UNFINISHED])}"
            )
            runs, is_clear = [], True
            for run in (run for run in reversed(found) if _KEY.fullmatch(run["key"])):
                if run["key"] in locks.orphans:
                    is_clear &= run["key"] not in leaving
                elif locks.is_known(run["key"]):
                    continue
                elif run["status"] == "running":
                    is_clear &= first_beats.setdefault(run["id"], run["heartbeat_at"]) != run["heartbeat_at"]
                    continue
                if not _only_owes(run["findings"]):
                    runs.append(run)
            if is_clear:
                await self._learn_from_ended(locks.orphans - {run["key"] for run in found})
                return runs
            if now() > deadline:
                raise Busy("An earlier guard of this server may still be at work. Try again in a minute.")
            await asyncio.sleep(POLL_SECONDS)

    async def _learn_from_ended(self, keys: set[str]) -> None:
        """Of runs that ended with no guard at hand."""
        query = urlencode({"label": self._label, "status": ["abandoned", "completed"]}, doseq=True)
        for run in (
            (await self._api.send(AWAITING, Request(f"/runs?{query}"))).body["results"] if keys else ()
        ):
            if run["key"] in keys and (lock := self._locks.take(run["key"])):
                self._lock, self.run, self._is_inherited = lock, run, not lock.was_heard
                try:
                    self._recent.leave(await self._learn())
                finally:
                    self._drop()

    async def _claim(self, lock: Lock, server: str, *, recheck: bool) -> Json:
        api, began_at, first_beat = self._api, now(), None
        body = claim_body(lock.key, None, self._holder, _POLICY)
        body |= {"title": options.title(f"MCP server {server}"), "labels": [self._label]}
        body = Seal(api.keys, api.keys.current, lock.key).start(body)
        # First, or the claim would find in doubt an effect whose outcome this machine knows.
        await outcomes.deliver_spooled(api, AWAITING, lock.key)
        while True:
            reply = await api.send(AWAITING, post("/runs/claim", body | {"recheck": recheck}, once=True))
            run = self.run = reply.body.get("run") or self.run
            if not reply.conflict:
                return reply.body
            if reason := halt_for(reply):
                raise reason
            if reply.conflict == "seal_key_needed":
                api.keys.of_run(run)
            if reply.conflict not in ("run_busy", "checks_needed", "effect_in_flight"):
                raise refusal(reply.body)
            recheck, waited = False, now() - began_at
            due = [check for check in reply.body.get("checks") or () if check["due"]]
            if waited > (WAIT_SECONDS if due or reply.conflict == "run_busy" else _CHECK_WAIT_SECONDS):
                raise Busy(reply.body["detail"], url=run["url"])
            if reply.conflict == "run_busy" and run["holder"] in lock.holders:
                gone = {"epoch": run["epoch"], "error": "Its guard ended without giving the run back."}
                await api.send(AWAITING, post(f"/runs/{run['id']}/release", gone))
                continue
            if (
                reply.conflict == "run_busy"
                and (first_beat := first_beat or run["heartbeat_at"]) != run["heartbeat_at"]
            ):
                raise _Sibling
            for check in due:
                await self._look_up(check)
            await asyncio.sleep(0 if due else POLL_SECONDS)

    async def _learn(self) -> list[Write]:
        writes = await self._writes(self.run)
        self._recent.learn(writes, is_inherited=self._is_inherited)
        self._is_inherited = False
        return writes

    async def _writes(self, run: Json) -> list[Write]:
        seal = Seal(self._api.keys, None, run["key"])
        return [
            _opened(each, seal)
            for each in await self._api.every_row(AWAITING, f"/runs/{run['id']}/effects?limit=200")
        ]


def _opened(effect: Json, seal: Seal) -> Write:
    return Write(
        id=effect["id"],
        name=effect["name"],
        key=effect["key"],
        # An erased run has none.
        arguments=decode(seal.open_request(effect["request"], effect)) if effect["request"] else {},
        state=effect["state"],
        at=_seconds(effect["applied_at"] or effect["created_at"]),
        result=decode(seal.open_result(effect["result"], effect)),
        is_own_result=effect["result_by"] == "worker",
        error=seal.open_error(effect["error"], effect),
        is_owed=effect["owed"],
        was_sent=effect["attempts"] > 0,
    )


def _likeness(writes: list[Write], call: Call) -> tuple[bool, bool]:
    last = max(writes, key=lambda write: write.at, default=None)
    return (last.is_like(call), last.name == call.name) if last else (False, False)


def _only_owes(findings: list[Json]) -> bool:
    """It has tried to end, and a person is asked about what it left out. No later write need wait."""
    return {finding["code"] for finding in findings} == {"effect_dropped"}


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
