"""The agent's side of a trial, in a forked process: it watches every request, and dies at the chosen one."""

import json
import os
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path
from typing import Any

from safepoint._api import Json, json_bytes
from safepoint._crashing.points import Point, is_write
from safepoint._crashing.servers import Target
from safepoint._drivers import BLOCKING, drive
from safepoint._errors import Finished, Halted, error_text
from safepoint._transport import Response, Transport


class Journal:
    """What the processes of one trial have seen. It is a file, so that SIGKILL takes nothing with it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch()

    def write(self, kind: str, value: Any) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps([kind, value]) + "\n")

    def read(self, kind: str) -> list[Any]:
        # The last piece is empty, or a line that the kill cut short.
        entries = map(json.loads, self._path.read_text().split("\n")[:-1])
        return [value for found, value in entries if found == kind]


def live(agent: Callable[[], Any], target: Target, journal: Journal, tap: "Tap") -> None:
    os.environ.update(SAFEPOINT_URL=target.url, SAFEPOINT_TOKEN=target.agent_token)
    # Every client, even one that was made at import with another address, talks to the test's server.
    Transport.exchange = staticmethod(tap.exchange)  # type: ignore[method-assign]
    try:
        drive(BLOCKING.resolve(agent()))
    except Finished:
        journal.write("ending", {"how": "returned"})
    except Halted as halted:
        journal.write("ending", {"how": "halted", "retryable": halted.retryable, "error": error_text(halted)})
    except BaseException as error:
        journal.write(
            "ending", {"how": "raised", "error": error_text(error), "trace": traceback.format_exc()}
        )
    else:
        journal.write("ending", {"how": "returned"})


class Tap:
    def __init__(
        self, target: Target, journal: Journal, kill_at: Point | None, settle_seconds: float
    ) -> None:
        self._send = Transport(target.url, target.agent_token).exchange
        self._journal = journal
        self._kill_at = kill_at
        self._settle_seconds = settle_seconds
        self._lock = threading.Lock()
        # Writes are counted on from the trial's earlier processes, which a wait has ended.
        self._counts = {(route, name): nth for route, name, nth, *_ in journal.read("point")}
        self._effect_names: dict[str, str] = {}
        self._checked_effects: dict[str, str] = {}

    def exchange(
        self, method: str, path: str, data: bytes | None, key: str | None, seconds: float
    ) -> Response:
        if data is None:
            return self._send(method, path, data, key, seconds)
        *_, subject, route = path.split("/")
        body = self._hurried(route, json.loads(data))
        name = self._effect_names.get(subject, "")
        name = body["name"] if route in ("effects", "premises") else name
        label = body["key"] if route in ("steps", "waits") else ""
        nth = self._count(route, name, +1) if is_write(route, body) else 0
        if nth:
            is_applied = route == "outcome" and body["outcome"] == "applied"
            self._reach(Point(route, name, nth, False, label), subject if is_applied else None)
        response = self._send(method, path, json_bytes(body), key, seconds)
        answer = json.loads(response.body) if response.status in (200, 409) else {}
        self._note(route, subject, body, answer, is_accepted=response.status == 200)
        is_stored = response.status == 200 or answer.get("code") in ("run_held", "run_suspended")
        if nth and is_stored:
            self._reach(Point(route, name, nth, True, label), None)
        elif nth:
            # It will be asked again, once checks are answered, and is then still the same write.
            self._count(route, name, -1)
        return response

    def _hurried(self, route: str, body: Json) -> Json:
        if route == "effects" and not body.get("resend"):
            return body | {"settle_seconds": self._settle_seconds}
        if route == "waits" and body["kind"] == "sleep":
            return body | {"seconds": 0}
        return body

    def _count(self, route: str, name: str, change: int) -> int:
        with self._lock:
            nth = self._counts[route, name] = self._counts.get((route, name), 0) + change
            return nth

    def _reach(self, point: Point, applied_effect_id: str | None) -> None:
        with self._lock:
            self._journal.write("point", astuple(point))
            if point == self._kill_at:
                self._journal.write("killed", applied_effect_id)
                os.kill(os.getpid(), signal.SIGKILL)

    def _note(self, route: str, subject: str, body: Json, answer: Json, *, is_accepted: bool) -> None:
        for check in answer.get("checks") or ():
            self._checked_effects[check["id"]] = check["effect_id"]
        with self._lock:
            if route == "claim" and "run" in answer:
                self._journal.write("run", answer["run"]["id"])
            elif route == "effects" and is_accepted:
                self._effect_names[answer["id"]] = body["name"]
            elif route == "answer" and body.get("outcome") == "not_applied":
                self._journal.write("absent", self._checked_effects.get(subject))
