"""The guard as its host sees it: an MCP server on stdio, which passes on everything but a write."""

import asyncio
import logging
import os
import select
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

import anyio
from mcp.server.stdio import stdio_server
from mcp.types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    RequestId,
)

from safepoint._declare.mcp_options import Config, Settings
from safepoint._declare.mcp_tools import Treatment
from safepoint._guard.calls import Call, new_batch
from safepoint._guard.link import Link
from safepoint._guard.transports import Transport
from safepoint._guard.writes import Writes
from safepoint._runtime.connection import Connection

log = logging.getLogger("safepoint")

# How long a write in flight may take at the end. A living host sends SIGKILL after about four seconds.
_HOST_WAITS_SECONDS, _HOST_DEAD_SECONDS = 1.5, 5.0
# A dying host's pipes close one by one, and a signal to its group may reach the guard first.
_DYING_MILLISECONDS = 100
_CLOSE_SECONDS = 5.0
_ANSWERS_KEPT = 32


class _Input(anyio.AsyncFile[str]):
    """The SDK's own reads in a pooled thread, which would keep the process alive after SIGTERM."""

    def __init__(self) -> None:
        super().__init__(open(0, encoding="utf-8", errors="replace", closefd=False))  # noqa: SIM115
        self._lines: asyncio.Queue[str] = asyncio.Queue()
        threading.Thread(target=self._pump, args=[asyncio.get_running_loop()], daemon=True).start()

    def _pump(self, loop: asyncio.AbstractEventLoop) -> None:
        # The loop may have closed.
        with suppress(RuntimeError):
            with suppress(OSError):
                for line in self.wrapped:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
            loop.call_soon_threadsafe(self.end)

    def end(self) -> None:
        self._lines.put_nowait("")

    async def readline(self, *_: Any) -> str:
        return await self._lines.get()


class _Output(anyio.AsyncFile[str]):
    """The only way to the host: whatever else is printed goes to stderr."""

    def __init__(self) -> None:
        super().__init__(open(os.dup(1), "w", encoding="utf-8", errors="replace"))  # noqa: SIM115
        os.dup2(2, 1)

    def put(self, text: str) -> None:
        # If the host has gone, the end of the input says so too.
        with suppress(OSError):
            print(text, end="", file=self.wrapped, flush=True)

    async def write(self, text: Any) -> int:
        self.put(text)
        return len(text)

    async def flush(self) -> None:
        pass

    def is_read(self) -> bool:
        """A host that ends a server closes its input and waits. Only one that has died closes both."""
        poll = select.poll()
        poll.register(self.wrapped, select.POLLHUP)
        return not poll.poll(_DYING_MILLISECONDS)


class Proxy:
    def __init__(self, api: Connection, transport: Transport, tools: Config, name: str | None) -> None:
        self._tools, self._output = tools, _Output()
        link = self._link = Link(transport, self._to_host)
        label = f"guard:{name or transport.digest}"
        self._writes = Writes(api, link, tools, label, lambda: name or link.server_name or transport.name)
        self._tasks: set[asyncio.Task[None]] = set()
        # What cancels each tool call that the guard has in hand.
        self._open: dict[RequestId | None, asyncio.Future[None]] = {}
        self._answered: dict[RequestId | None, Call] = {}
        self._batch, self._number = "", 0
        self._is_ending = False

    async def serve(self) -> int:
        """Return the exit status."""
        lines = _Input()
        for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(ending, lines.end)
        link, tending = asyncio.create_task(self._link.run()), asyncio.create_task(self._writes.tend())
        link.add_done_callback(lambda _: lines.end())
        async with stdio_server(lines, self._output) as (read, write), write:
            async for item in read:
                # The SDK has answered what it could not read.
                if not isinstance(item, Exception):
                    self._from_host(item.message)
        if link.done():
            print("safepoint guard: The MCP server ended before it answered.", file=sys.stderr)
            return 1
        tending.cancel()
        await self._end()
        link.cancel()
        await asyncio.wait([link], timeout=_CLOSE_SECONDS)
        return 0

    async def _end(self) -> None:
        self._is_ending = True
        self._writes.stop()
        is_host_alive = await asyncio.to_thread(self._output.is_read)
        if self._tasks:
            await asyncio.wait(
                self._tasks, timeout=_HOST_WAITS_SECONDS if is_host_alive else _HOST_DEAD_SECONDS
            )
        for request_id in list(self._open):
            self._cancel(request_id)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._writes.end(is_clean=is_host_alive), _CLOSE_SECONDS)

    def _to_host(self, message: JSONRPCMessage) -> None:
        self._output.put(message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")

    def _from_host(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCRequest) and message.method == "tools/call":
            self._call(message)
        elif isinstance(message, JSONRPCNotification) and message.method == "tools/call":
            log.warning("A tool call with no id is dropped, since nothing could tell what came of it.")
        elif isinstance(message, JSONRPCNotification) and message.method == "notifications/cancelled":
            request_id = (message.params or {}).get("requestId")
            if not (isinstance(request_id, int | str) and self._cancel(request_id)):
                self._link.post(message)
        else:
            self._link.post(message)

    def _cancel(self, request_id: RequestId | None) -> bool:
        """Whether the guard had the call in hand."""
        if cancelled := self._open.pop(request_id, None):
            cancelled.set_result(None)
        elif call := self._answered.pop(request_id, None):
            # It has crossed the answer, which the host will drop.
            call.take_back()
        else:
            self._link.forget(request_id)
            return False
        return True

    def _call(self, request: JSONRPCRequest) -> None:
        params = request.params or {}
        if not isinstance(tool := params.get("name"), str) or not isinstance(
            params.get("arguments") or {}, dict
        ):
            text = "A tool call needs a name, and its arguments must be an object."
            return self._to_host(_failure(request, INVALID_PARAMS, text))
        self._answered.pop(request.id, None)
        settings, listed = self._tools.get(tool, Settings()), (self._link.tools or {}).get(tool)
        if listed and settings.treatment(listed) is Treatment.READ:
            return self._link.post(request)
        if not self._tasks:
            self._batch, self._number = new_batch(), 0
        self._number += 1
        cancelled = self._open[request.id] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(
            self._guard(Call(request, {}, settings, self._batch, self._number, cancelled))
        )
        self._tasks.add(task)

    async def _guard(self, call: Call) -> None:
        request = call.request
        try:
            self._link.note_envelope(request)
            call.listed = await self._link.listed(call.tool)
            if call.treatment is Treatment.READ:
                return None if call.cancelled.done() else self._link.post(request)
            answer = await self._writes.carry_out(call)
        except Exception:
            log.exception("The guard failed in a call of %s.", call.name)
            text = "Safepoint's guard failed, and the call may or may not have been sent. Tell your user."
            answer = _failure(request, INTERNAL_ERROR, text)
        finally:
            self._open.pop(request.id, None)
            self._tasks.discard(asyncio.current_task())
        if call.cancelled.done() or self._is_ending:
            call.take_back()
        if not call.cancelled.done():
            self._to_host(answer)
            self._answered[request.id] = call
            if len(self._answered) > _ANSWERS_KEPT:
                del self._answered[next(iter(self._answered))]


def _failure(request: JSONRPCRequest, code: int, text: str) -> JSONRPCError:
    return JSONRPCError(jsonrpc="2.0", id=request.id, error=ErrorData(code=code, message=text))
