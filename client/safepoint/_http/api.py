"""Requests to the API: JSON, retries, and problem documents."""

import itertools
import json
import logging
import os
import random
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from safepoint._codec.encoding import json_bytes
from safepoint._drivers import Driver, now
from safepoint._errors import ApiError, EncodeError, Unavailable
from safepoint._http.transport import NoReply, Response, Transport

log = logging.getLogger("safepoint")

Json = dict[str, Any]

MAX_BODY_BYTES = 32 * 2**20
_REPLY_SECONDS = 10.0
_SLOWEST_BYTES_PER_SECOND = 2**20
_RETRIED_STATUSES = (408, 429, 502, 503, 504)
_LONGEST_PAUSE_SECONDS = 2.0
# By the end of a POST's path, a member of our answer. A gateway's own 200 must not pass for a stored write.
_PROOFS = {
    "checkpoints": "seq",
    "claim": "epoch",
    "complete": "status",
    "effects": "action",
    "outcome": "state",
    "premises": "id",
    "save": "id",
    "steps": "key",
    "waits": "id",
    "writes": "id",
}
# Not the module's generator: retries must not disturb a sequence that the agent has seeded.
_jitter = random.SystemRandom()
_parse = json.JSONDecoder().decode


class TooLargeForProxy(Unavailable):
    """Safepoint never saw the request, and would take it once the proxy's limit is raised."""


@dataclass(slots=True)
class Request:
    """Built once and sent as often as needed; the idempotency key makes the copies count as one."""

    path: str
    body: bytes | None = field(default=None, repr=False)
    idempotency_key: str | None = None


@dataclass(slots=True)
class Reply:
    """A success, or a 409: the protocol's way of saying what must happen first."""

    conflict: str | None
    body: Json


def post(path: str, body: Json, *, once: bool = False) -> Request:
    data = json_bytes(body)
    if len(data) > MAX_BODY_BYTES:
        raise EncodeError(f"Cannot store {len(data):,} bytes: the limit is {MAX_BODY_BYTES:,} a request.")
    return Request(path, data, os.urandom(16).hex() if once else None)


def present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


class Api:
    def __init__(self, transport: Transport, retry_seconds: float) -> None:
        self.transport = transport
        self.retry_seconds = retry_seconds

    async def send(
        self,
        io: Driver,
        request: Request,
        *,
        retry_seconds: float | None = None,
        timeout_seconds: float = _REPLY_SECONDS,
    ) -> Reply:
        """Raise Unavailable when no answer comes in time, and ApiError when the answer is no."""
        deadline = now() + (self.retry_seconds if retry_seconds is None else retry_seconds)
        timeout_seconds += len(request.body or b"") / _SLOWEST_BYTES_PER_SECOND
        method = "GET" if request.body is None else "POST"
        exchange = partial(
            self.transport.exchange,
            method,
            request.path,
            request.body,
            request.idempotency_key,
            timeout_seconds,
        )
        for tries in itertools.count():
            pause = 0.0
            try:
                response = await io.offload(exchange)
            except NoReply as failure:
                reason = str(failure)
                if failure.lasting:
                    break
            else:
                body = _our_answer(request, response)
                if body is None:
                    if response.status == 413:
                        raise self._too_large(request, response)
                    reason = not_ours(response)
                elif response.status < 500 and response.status not in _RETRIED_STATUSES:
                    return _read(response.status, body)
                else:
                    reason = f"it answered {response.status}. {body['detail']}"
                    if response.status not in _RETRIED_STATUSES:
                        break
                pause = _seconds(response.retry_after)
            if now() >= deadline:
                break
            # Polls and heartbeats give up sooner and come again, so they would fill the log.
            if tries == 2 and deadline - now() > _LONGEST_PAUSE_SECONDS:
                log.warning("Waiting for the Safepoint server at %s: %s", self.transport.url, reason)
            await io.sleep(max(0.0, min(max(pause, _backoff_seconds(tries)), deadline - now())))
        raise Unavailable(f"The Safepoint server at {self.transport.url} is unavailable: {reason}")

    async def every_row(self, io: Driver, path: str) -> list[Json]:
        """Of a list. Large rows end a page early, so even a short list can have several."""
        route, _, query = path.partition("?")
        rows: list[Json] = []
        while True:
            page = (await self.send(io, Request(f"{route}?{query}"))).body
            if "results" not in page:
                raise Unavailable(f"Something other than Safepoint answers at {self.transport.url}.")
            rows += page["results"]
            if not page["next"]:
                return rows
            # Only the query: the token must not follow a link to another address.
            query = urlsplit(page["next"]).query

    def _too_large(self, request: Request, response: Response) -> TooLargeForProxy:
        return TooLargeForProxy(
            f"A proxy{_named(response)} in front of {self.transport.url} refused "
            f"{len(request.body or b''):,} bytes with 413. Raise its limit on a request's body to "
            f"{MAX_BODY_BYTES // 2**20} MiB; in nginx that is client_max_body_size."
        )


def _our_answer(request: Request, response: Response) -> Json | None:
    """None if something else answered, such as a proxy. That says nothing about the request."""
    if (body := _json_object(response.body)) is None:
        return None
    if 200 <= response.status < 300:
        proof = request.body and _PROOFS.get(request.path.rpartition("/")[2])
        return body if not proof or proof in body else None
    return body if all(isinstance(body.get(name), str) for name in ("code", "detail")) else None


def _read(status: int, body: Json) -> Reply:
    if status < 300:
        return Reply(None, body)
    if status == 409:
        return Reply(body["code"], body)
    raise refusal(body, status)


def not_ours(response: Response) -> str:
    moved = f", a redirect to {response.location}" if response.location else ""
    return (
        f"something else{_named(response)} answered {response.status}{moved}. "
        "Check SAFEPOINT_URL and any proxy in between."
    )


def _named(response: Response) -> str:
    return f" ({response.server[:80]})" if response.server else ""


def refusal(problem: Json, status: int = 409) -> ApiError:
    message = str(problem.get("detail") or problem.get("title") or problem["code"])
    errors = problem.get("errors")
    for name, faults in errors.items() if isinstance(errors, dict) else ():
        text = " ".join(map(str, faults)) if isinstance(faults, list) else str(faults)
        if text not in message:
            message += f" {name}: {text}"
    if status == 401:
        message += " Check SAFEPOINT_TOKEN."
    return ApiError(f"The server refused the request: {message}", status=status, code=problem["code"])


def refuses_payload(error: Exception) -> bool:
    """Whether the same request might be accepted without the value that it carries."""
    return isinstance(error, EncodeError) or (isinstance(error, ApiError) and error.status in (400, 413))


def _json_object(data: bytes) -> Json | None:
    try:
        parsed = _parse(data.decode())
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _backoff_seconds(tries: int) -> float:
    # The first retry is immediate: most often a kept connection had just been closed.
    longest: float = min(0.05 * 2 ** min(tries, 10), _LONGEST_PAUSE_SECONDS) if tries else 0
    return longest * _jitter.uniform(0.5, 1)


def _seconds(retry_after: str | None) -> float:
    return float(retry_after) if retry_after and retry_after.isdecimal() else 0.0
