"""Shares requests between the web nodes, and tells the trigger how far each send has got."""

import http.client
import itertools
import json
import re
import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from benchmarks.chaos.journal import Journal
from benchmarks.chaos.schedule import Moment, Target
from benchmarks.chaos.serving import Request, Response, Service
from benchmarks.chaos.trigger import Scene, Trigger

_BAD_GATEWAY = Response(502, b"Bad Gateway", {})
_PASSED_ON = ("Content-Type", "Retry-After")
_MOMENTS = {
    "effects": (Moment.INTENT_POSTED, Moment.INTENT_COMMITTED),
    "outcome": (Moment.OUTCOME_POSTED, Moment.OUTCOME_COMMITTED),
}


class Balancer(Service):
    """A caller names itself in the first segment of the path, as in /agent-1/api/v1/runs."""

    def __init__(self, ports: Mapping[str, int], trigger: Trigger, journal: Journal, log: Path) -> None:
        super().__init__()
        self._log = log
        self.server_errors: list[str] = []
        self._nodes, self._trigger, self._journal = list(ports.items()), trigger, journal
        self._turns = itertools.count()

    def answer(self, request: Request) -> Response:
        began_at = time.monotonic()
        response = self._forward(request)
        code = json.loads(response.body)["code"] if response.status == 409 else "-"
        took = f"{(time.monotonic() - began_at) * 1000:.0f} ms"
        with self._log.open("a") as log:
            log.write(
                f"{time.strftime('%X')} {request.method} {request.path} {response.status} {code} {took}\n"
            )
        return response

    def _forward(self, request: Request) -> Response:
        _, caller, path = request.path.split("/", 2)
        first = next(self._turns) % len(self._nodes)
        for node, port in self._nodes[first:] + self._nodes[:first]:
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                try:
                    connection.connect()
                except OSError:
                    continue
                try:
                    return self._pass_on(connection, request, f"/{path}", Scene(caller, node))
                except (OSError, http.client.HTTPException):
                    # It may have taken effect, so only the caller can decide to send it again.
                    break
        return _BAD_GATEWAY

    def _pass_on(
        self, connection: http.client.HTTPConnection, request: Request, path: str, scene: Scene
    ) -> Response:
        route = path.rpartition("/")[2] if request.method == "POST" else ""
        moments = _MOMENTS.get(route)
        connection.request(request.method, path, request.body or None, request.headers)
        if moments:
            self._trigger.reached(moments[0], scene)
        elif route == "lift":
            self._trigger.reached(Moment.LIFT_POSTED, scene)
        reply = connection.getresponse()
        body = reply.read()
        if reply.status == 500:
            self.server_errors.append(f"{request.method} {path} on {scene.server}")
        if reply.status == 200 and (completed := re.fullmatch(r"/api/v1/runs/(.+)/complete", path)):
            # The agent's function has returned by now, and cannot journal this itself.
            self._journal.note("completion", completed[1], epoch=json.loads(request.body)["epoch"])
        is_written = reply.status == 200 and (route != "effects" or json.loads(body)["action"] == "send")
        if moments and is_written and self._trigger.reached(moments[1], scene) is Target.NODE:
            # As if the node had died between its commit and its reply.
            return _BAD_GATEWAY
        headers = {name: value for name in _PASSED_ON if (value := reply.getheader(name))}
        return Response(reply.status, body, headers)
