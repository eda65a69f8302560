"""The two ways to reach an MCP server, and what each can tell about an error."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from enum import Enum, auto
from typing import Any, Protocol
from urllib.parse import urlsplit

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.types import (
    CONNECTION_CLOSED,
    INVALID_REQUEST,
    PARSE_ERROR,
    JSONRPCError,
    RequestId,
)

from safepoint._declare.mcp_tools import REFUSING_CODES
from safepoint._guard import leash

log = logging.getLogger("safepoint")

_CONNECT_SECONDS = 30


class Fate(Enum):
    """What a JSON-RPC error says about its request."""

    NOT_RUN = auto()
    # Not run, because the server has forgotten the session.
    NO_SESSION = auto()
    LOST = auto()
    # Only its words can tell.
    FAILED = auto()


class Transport(Protocol):
    # For a server that gives no name of its own.
    name: str
    # Tells it from other servers, and shows none of the secrets that a command or an address may hold.
    digest: str

    def open(self) -> AbstractAsyncContextManager[Any]: ...

    def fate(self, answer: JSONRPCError) -> Fate: ...


class Command:
    def __init__(self, command: list[str]) -> None:
        self._command = command
        self.name, self.digest = os.path.basename(command[0]), _digest(command)

    def open(self) -> AbstractAsyncContextManager[Any]:
        env = {name: value for name, value in os.environ.items() if not name.startswith("SAFEPOINT_")}
        arguments = ["-I", "-S", leash.__file__, *self._command]
        return stdio_client(StdioServerParameters(command=sys.executable, args=arguments, env=env))

    def fate(self, answer: JSONRPCError) -> Fate:
        return _by_code(answer.error.code)


class Remote:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = url, headers
        self.name, self.digest = urlsplit(url).hostname or "", _digest([url])
        # The SDK turns a status into an error that no longer has it.
        self._fates: dict[RequestId | None, Fate] = {}

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        # How long a call may take is the host's to say.
        timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
        hooks = {"response": [self._note]}
        async with (
            httpx2.AsyncClient(headers=self._headers, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(
                self._url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def fate(self, answer: JSONRPCError) -> Fate:
        if fate := self._fates.pop(answer.id, None):
            return fate
        if answer.error.message in (
            "HTTP request failed: ConnectError",
            "HTTP request failed: ConnectTimeout",
        ):
            return Fate.NOT_RUN
        # The SDK's own codes for an answer that broke off, or was not one.
        is_broken = answer.error.code in (CONNECTION_CLOSED, INVALID_REQUEST)
        return Fate.LOST if is_broken else _by_code(answer.error.code)

    async def _note(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        if status < 400 or request.method != "POST":
            return
        message = json.loads(await request.aread())
        if "id" not in message or "method" not in message:
            return
        if status >= 500 or status in (408, 499):
            fate = Fate.LOST
        # The specification says 404, and servers made from the official examples say 400.
        elif MCP_SESSION_ID in request.headers and (
            status == 404 or (status == 400 and b"session" in (await response.aread()).lower())
        ):
            fate = Fate.NO_SESSION
        else:
            fate = Fate.NOT_RUN
        self._fates[message["id"]] = fate
        if status in (401, 403) or status >= 500:
            log.warning(
                "The MCP server answered %s with %s %s.", message["method"], status, response.reason_phrase
            )


def _digest(words: list[str]) -> str:
    return hashlib.sha256(json.dumps(words).encode()).hexdigest()[:12]


def _by_code(code: int) -> Fate:
    if code in REFUSING_CODES:
        return Fate.NOT_RUN
    # The SDK gives this for an answer that it could not read.
    return Fate.LOST if code == PARSE_ERROR else Fate.FAILED
