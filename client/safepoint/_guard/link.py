"""The guard's connection to the MCP server, which it makes again when the server has died."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp.types import (
    CONNECTION_CLOSED,
    PROTOCOL_VERSION_META_KEY,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    RequestId,
)

from safepoint._declare.mcp_tools import effect_name
from safepoint._errors import error_text
from safepoint._guard.transports import Fate, Transport
from safepoint._http.api import Json

log = logging.getLogger("safepoint")

OWN_REQUEST_SECONDS = 60.0
_ENVELOPE = "io.modelcontextprotocol/"


@dataclass(frozen=True)
class Answer:
    message: JSONRPCResponse | JSONRPCError
    # Of an error.
    fate: Fate | None = None

    @property
    def result(self) -> Json | None:
        return self.message.result if isinstance(self.message, JSONRPCResponse) else None


@dataclass
class _Asked:
    request: JSONRPCRequest
    # With none, the answer goes straight to the host.
    answer: asyncio.Future[Answer] | None
    has_left: bool = False
    is_second_try: bool = False


class Link:
    def __init__(self, transport: Transport, to_host: Callable[[JSONRPCMessage], None]) -> None:
        self._transport, self._to_host = transport, to_host
        # By name, as the server lists them. None when they must be listed again.
        self.tools: dict[str, Json] | None = None
        self.has_answered = False
        self.server_name: str | None = None
        self._last_tools: dict[str, Json] = {}
        self._listing = asyncio.Lock()
        self._outbox: deque[JSONRPCMessage] = deque()
        self._has_mail = asyncio.Event()
        self._asked: dict[RequestId | None, _Asked] = {}
        self._ids = (f"safepoint-{number}" for number in itertools.count())
        # What a new connection must be told, to stand where the last one stood.
        self._setup: dict[tuple[str, str], JSONRPCRequest | JSONRPCNotification] = {}
        self._version: str | None = None
        self._envelope: Json = {}

    async def run(self) -> None:
        """Return only if the server ends before it has ever answered."""
        while True:
            try:
                async with self._transport.open() as (read, write), asyncio.TaskGroup() as tasks:
                    writing = tasks.create_task(self._write(write))
                    has_died = await self._read(read)
                    writing.cancel()
                    # Now, since the transport takes seconds to close.
                    self._give_up(everything=has_died)
            except Exception as error:
                log.warning("The connection to the MCP server failed. %s", cause_of(error))
                self._give_up(everything=True)
            if not self.has_answered:
                return
            await self._mail()

    def post(self, message: JSONRPCMessage) -> None:
        """Pass on what the host has said."""
        if isinstance(message, JSONRPCRequest):
            self._asked[message.id] = _Asked(message, None)
            self.note_envelope(message)
            if message.method == "tools/list":
                self.tools = None
        self._queue(message)

    def ask(self, request: JSONRPCRequest) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._asked[request.id] = _Asked(request, answer)
        self._queue(request)
        return answer

    def own_request(self, method: str, params: Json) -> JSONRPCRequest:
        envelope = {"_meta": self._envelope} if self._envelope else {}
        return JSONRPCRequest(jsonrpc="2.0", id=next(self._ids), method=method, params=params | envelope)

    async def result_of(self, method: str, params: Json) -> Json | None:
        """For the guard's own reading. None if there is no result."""
        request = self.own_request(method, params)
        with suppress(TimeoutError):
            return (await asyncio.wait_for(self.ask(request), OWN_REQUEST_SECONDS)).result
        self._asked.pop(request.id, None)
        return None

    def note_envelope(self, request: JSONRPCRequest) -> None:
        """Since 2026 each request says who asks, so the guard's own say what the host's do."""
        meta = _meta(request) if is_modern(request) else {}
        self._envelope = {name: meta[name] for name in meta if name.startswith(_ENVELOPE)}

    def cancel(self, request_id: RequestId) -> None:
        params = {"requestId": request_id}
        self._queue(JSONRPCNotification(jsonrpc="2.0", method="notifications/cancelled", params=params))

    def forget(self, request_id: RequestId | None) -> None:
        """A server need not answer what the host has cancelled."""
        if (asked := self._asked.get(request_id)) and asked.answer is None and asked.has_left:
            del self._asked[request_id]

    def take_back(self, request: JSONRPCRequest) -> bool:
        """Whether it had not yet left, and now never will."""
        if (asked := self._asked.get(request.id)) is None or asked.has_left:
            return False
        del self._asked[request.id]
        return True

    async def listed(self, name: str) -> Json:
        """A tool that cannot be listed has no hints, and so is taken to write."""
        async with self._listing:
            if self.tools is None or name not in self.tools:
                self.tools = await self._list()
            if self.tools is None and name not in self._last_tools:
                # If the server died under that request, the next one starts it again.
                self.tools = await self._list()
            self._last_tools = self.tools or self._last_tools
            return self._last_tools.get(name, {})

    async def _list(self) -> dict[str, Json] | None:
        tools: dict[str, Json] = {}
        cursors: list[Any] = []
        while page := await self.result_of("tools/list", {"cursor": cursors[-1]} if cursors else {}):
            tools |= {
                str(tool.get("name")): tool for tool in page.get("tools") or () if isinstance(tool, dict)
            }
            if not page.get("nextCursor") or page["nextCursor"] in cursors:
                return tools
            cursors.append(page["nextCursor"])
        return None

    def _queue(self, message: JSONRPCMessage) -> None:
        self._outbox.append(message)
        self._has_mail.set()

    async def _mail(self) -> None:
        while not self._outbox:
            self._has_mail.clear()
            await self._has_mail.wait()

    async def _write(self, stream: Any) -> None:
        for message in list(self._setup.values()):
            if isinstance(message, JSONRPCNotification):
                await stream.send(self._addressed(message))
                continue
            request = message.model_copy(update={"id": next(self._ids)})
            answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
            self._asked[request.id] = _Asked(request, answer, has_left=True, is_second_try=True)
            await stream.send(self._addressed(request))
            if (await asyncio.wait_for(answer, OWN_REQUEST_SECONDS)).fate and request.method == "initialize":
                raise ConnectionError("It did not take a new session.")
        while True:
            await self._mail()
            mail = self._outbox.popleft()
            if isinstance(mail, JSONRPCRequest):
                if (asked := self._asked.get(mail.id)) is None:
                    continue
                asked.has_left = True
            elif isinstance(mail, JSONRPCNotification) and mail.method == "notifications/initialized":
                self._setup[mail.method, ""] = mail
            await stream.send(self._addressed(mail))

    async def _read(self, stream: Any) -> bool:
        """True if the server has gone, and False if it has only forgotten the session."""
        async for item in stream:
            if isinstance(item, Exception):
                continue  # The SDK has logged it.
            message = item.message
            if isinstance(message, JSONRPCRequest | JSONRPCNotification):
                if message.method == "notifications/tools/list_changed":
                    self.tools = None
                self._to_host(message)
            elif asked := self._asked.get(message.id):
                fate = self._transport.fate(message) if isinstance(message, JSONRPCError) else None
                if fate is Fate.NO_SESSION and not asked.is_second_try:
                    asked.has_left, asked.is_second_try = False, True
                    self._outbox.appendleft(asked.request)
                    return False
                self.has_answered = True
                self._note_setup(asked, message)
                self._settle(asked, Answer(message, Fate.NOT_RUN if fate is Fate.NO_SESSION else fate))
        return True

    def _note_setup(self, asked: _Asked, message: JSONRPCResponse | JSONRPCError) -> None:
        request = asked.request
        if isinstance(message, JSONRPCError):
            return
        uri = str((request.params or {}).get("uri", ""))
        if request.method in ("initialize", "logging/setLevel", "resources/subscribe"):
            self._setup[request.method, uri] = request
        if request.method in ("initialize", "server/discover"):
            match message.result:
                case {"serverInfo": {"name": str(name)}} | {
                    "_meta": {"io.modelcontextprotocol/serverInfo": {"name": str(name)}}
                }:
                    self.server_name = effect_name(name)
        if request.method == "initialize":
            self._version = message.result.get("protocolVersion")
        elif request.method == "resources/unsubscribe":
            self._setup.pop(("resources/subscribe", uri), None)

    def _settle(self, asked: _Asked, answer: Answer) -> None:
        del self._asked[asked.request.id]
        if asked.answer is None:
            self._to_host(answer.message)
        elif not asked.answer.done():
            asked.answer.set_result(answer)

    def _give_up(self, *, everything: bool) -> None:
        self.tools = None
        error = ErrorData(code=CONNECTION_CLOSED, message="The connection to the MCP server was lost.")
        for asked in list(self._asked.values()):
            if asked.has_left or everything:
                message = JSONRPCError(jsonrpc="2.0", id=asked.request.id, error=error)
                self._settle(asked, Answer(message, Fate.LOST if asked.has_left else Fate.NOT_RUN))
        if everything:
            self._outbox.clear()

    def _addressed(self, message: JSONRPCMessage) -> SessionMessage:
        """With the headers that HTTP needs, which a host on stdio does not send."""
        if not isinstance(message, JSONRPCRequest | JSONRPCNotification) or message.method == "initialize":
            return SessionMessage(message)
        headers, params = {}, message.params or {}
        if version := _meta(message).get(PROTOCOL_VERSION_META_KEY):
            headers[inbound.MCP_METHOD_HEADER] = message.method
            name = params.get(inbound.NAME_BEARING_METHODS.get(message.method, ""))
            if isinstance(name, str):
                headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
                if message.method == "tools/call" and isinstance(params.get("arguments"), dict):
                    mirrored = inbound.x_mcp_header_map(self._last_tools.get(name, {}).get("inputSchema"))
                    headers |= inbound.mcp_param_headers(mirrored, params["arguments"])
        if version := version or self._version:
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = str(version)
        return SessionMessage(message, ClientMessageMetadata(headers=headers))


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error_text(error)


def is_modern(request: JSONRPCRequest) -> bool:
    return PROTOCOL_VERSION_META_KEY in _meta(request)


def _meta(message: JSONRPCRequest | JSONRPCNotification) -> Json:
    meta = (message.params or {}).get("_meta")
    return meta if isinstance(meta, dict) else {}
