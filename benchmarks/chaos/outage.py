"""The provider stops answering payouts until the breaker trips. Its export then settles the doubts."""

import base64
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from benchmarks.chaos.api import Api, Refused
from benchmarks.chaos.checker import Json
from benchmarks.chaos.job_kills import JobKills
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.provider import Provider
from benchmarks.chaos.schedule import PAYOUT
from benchmarks.chaos.starts import Starts

_ON_THEIR_WAY = "entry=errand&status=running&status=interrupted&status=ready&status=suspended"
# With this many sends more than twice what it should take, the breaker has failed.
_SPARE_SENDS = 30


class _OverError(Exception):
    pass


class Outage:
    def __init__(
        self, api: Api, journal: Journal, provider: Provider, kills: JobKills, is_over: threading.Event
    ) -> None:
        self.is_reconciled = False
        self._api, self._journal, self._provider, self._kills = api, journal, provider, kills
        self._is_over, self._began_at, self._started = is_over, datetime.now(UTC), 0

    def run(self, breaker: int) -> None:
        """`breaker` is the profile's. It returns when the whole trial is over."""
        with contextlib.suppress(_OverError):
            self._stay_down(breaker)
            self._until(self._are_all_settled)
            self._reconcile(with_kills=True)
            self.is_reconciled = True
            # A kill can still leave a payout in doubt.
            while not self._is_over.wait(1):
                if self._doubts():
                    self._reconcile(with_kills=False)

    def _stay_down(self, breaker: int) -> None:
        most = 2 * breaker + _SPARE_SENDS
        self._start(breaker)
        # A send whose worker is killed does not count, so it may take more.
        self._send_until(lambda: bool(self._breaker()), most)
        tripped, began_at = self._breaker(), time.monotonic()
        if tripped:
            self._start(3)
            self._send_until(lambda: _has_tried_and_held(tripped, self._breaker()), most)
        self._journal.note("outage", tripped=bool(tripped), span=[began_at, time.monotonic()])
        self._provider.pays_out = True

    def _send_until(self, is_done: Callable[[], bool], most: int) -> None:
        while not is_done() and self._started < most:
            if not any(run["key"].startswith(PAYOUT) for run in self._api.each("/runs", _ON_THEIR_WAY)):
                self._start(1)
            self._pause()

    def _reconcile(self, *, with_kills: bool) -> None:
        exported_at, rows = datetime.now(UTC), self._provider.payouts()
        file = "\n".join(["id,reference", *map(",".join, rows), ""])
        terms: dict[str, Any] = {
            "effect": PAYOUT,
            "file": base64.b64encode(file.encode()).decode(),
            "column": "reference",
            "by": "idempotency_key",
            "covers_from": self._began_at.isoformat(),
            "covers_to": exported_at.isoformat(),
            "row_count": len(rows),
        }
        # With no row, there is nothing to learn.
        while rows:
            preview = self._api.post("/reconciliations/preview", **terms)
            run_ids = [line["run_id"] for line in preview["results"] if line["outcome"] != "unknown"]
            with ThreadPoolExecutor(1) as pool, self._kills.stops(run_ids if with_kills else []) as kill:
                applying = pool.submit(self._apply, terms, preview["evidence"])
                kill(applying.done)
            applying.result()
            # The task process must finish it, and not a second reconciliation.
            self._until(lambda: all(self._api.get(f"/bulk/{id}")["finished"] for id in self._kills.jobs()))
            if not (with_kills and run_ids) or self._kills.jobs():
                return

    def _apply(self, terms: Json, evidence: str) -> None:
        # Refused if a payout has moved on, or if this is the retry of a request whose job is under way.
        with contextlib.suppress(Refused):
            self._api.post("/reconciliations", **terms, evidence=evidence, resume=True)

    def _are_all_settled(self) -> bool:
        now = datetime.now(UTC)
        return all(datetime.fromisoformat(effect["settles_at"]) < now for effect in self._doubts())

    def _doubts(self) -> list[Json]:
        effects = (each["effect"] for each in self._api.each("/escalations", "code=effect_unknown"))
        return [effect for effect in effects if effect["name"] == PAYOUT]

    def _breaker(self) -> Json:
        return next((p for p in self._api.each("/pauses") if p["breaker"] and p["effect"] == PAYOUT), {})

    def _start(self, count: int) -> None:
        for _ in range(count):
            Starts(self._api, self._journal).errand(PAYOUT, f"{PAYOUT}-{self._started}")
            self._started += 1

    def _until(self, is_done: Callable[[], bool]) -> None:
        while not is_done():
            self._pause()

    def _pause(self) -> None:
        if self._is_over.wait(0.5):
            raise _OverError


def _has_tried_and_held(tripped: Json, now: Json) -> bool:
    return bool(now and now["waiting"] and now["trial_at"] != tripped["trial_at"])
