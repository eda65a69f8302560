"""Lets a run's effects go one at a time, or `parallel` ones together, across threads and tasks alike."""

import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from safepoint._drivers import Driver
from safepoint._errors import UsageError


@dataclass(eq=False)
class _Turn:
    name: str
    shared: bool
    thread: int = field(default_factory=threading.get_ident)
    begun: Future[None] = field(default_factory=Future)


class Turns:
    """First come, first served."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: list[_Turn] = []

    @asynccontextmanager
    async def take(self, io: Driver, name: str, *, shared: bool) -> AsyncIterator[None]:
        turn = _Turn(name, shared)
        # Marked as running so that a cancelled waiter cannot cancel it under the thread that grants it.
        turn.begun.set_running_or_notify_cancel()
        try:
            self._join(turn, blocks=io.blocks)
            if not turn.begun.done():
                await io.wait(turn.begun)
            yield
        finally:
            with self._lock:
                self._queue = [other for other in self._queue if other is not turn]
                self._grant()

    def _join(self, turn: _Turn, *, blocks: bool) -> None:
        with self._lock:
            neighbour = next((other for other in self._queue if other.thread == turn.thread), None)
            self._queue.append(turn)
            self._grant()
            if blocks and neighbour and not turn.begun.done():
                raise UsageError(
                    f"{turn.name} would block the event loop that {neighbour.name} needs in order to finish. "
                    f"Await {neighbour.name} first, or use `await asyncio.to_thread({turn.name}, ...)`."
                )

    def _grant(self) -> None:
        for position, turn in enumerate(self._queue):
            if position and not (turn.shared and self._queue[0].shared):
                return
            if not turn.begun.done():
                turn.begun.set_result(None)
