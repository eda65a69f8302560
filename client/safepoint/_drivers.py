"""The two ways of waiting. The protocol is written once, as coroutines over a `Driver`.

`BLOCKING` never suspends, so `drive` runs such a coroutine to its end with no event loop.
"""

import contextvars
import inspect
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


def _clock() -> Callable[[], float]:
    """A laptop's sleep must count against a lease, and time.monotonic() does not promise that."""
    if sys.platform == "win32":
        import ctypes

        ticks = ctypes.WinDLL("kernel32").GetTickCount64
        ticks.restype = ctypes.c_uint64
        return lambda: float(ticks()) / 1000
    # On macOS, CLOCK_MONOTONIC goes on in sleep. It is not the clock behind time.monotonic().
    clock = getattr(time, "CLOCK_MONOTONIC" if sys.platform == "darwin" else "CLOCK_BOOTTIME", None)
    return time.monotonic if clock is None else lambda: time.clock_gettime(clock)


now = _clock()


class Driver(Protocol):
    blocks: bool

    async def sleep(self, seconds: float) -> None: ...

    async def wait(self, future: Future[T]) -> T: ...

    async def offload(self, work: Callable[[], T]) -> T:
        """Do blocking work without holding up an event loop."""

    async def resolve(self, value: Any) -> Any:
        """Finish what a user's function returned, if it is awaitable."""


class _Blocking:
    blocks = True

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def wait(self, future: Future[T]) -> T:
        return future.result()

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def resolve(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        import asyncio

        if _loop_is_running():
            return in_thread(lambda: asyncio.run(_awaited(value))).result()
        return asyncio.run(_awaited(value))


class _Awaiting:
    blocks = False

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def wait(self, future: Future[T]) -> T:
        import asyncio

        return await asyncio.wrap_future(future)

    async def offload(self, work: Callable[[], T]) -> T:
        return await self.wait(in_thread(work))

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value


class _Pooled(_Awaiting):
    """Saves starting a thread, but only in a loop of our own: a user's may have filled its pool."""

    async def offload(self, work: Callable[[], T]) -> T:
        import asyncio

        return await asyncio.to_thread(work)


BLOCKING: Driver = _Blocking()
AWAITING: Driver = _Awaiting()
POOLED: Driver = _Pooled()


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that waits only through `BLOCKING`."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    coroutine.close()
    raise AssertionError("A blocking call tried to suspend.")


async def call(io: Driver, function: Callable[[], Any], *, is_async: bool) -> Any:
    """Call a user's function of either colour, from a caller of either colour."""
    return await io.resolve(function() if is_async else await io.offload(function))


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start `work` in the caller's context.

    It gets a thread of its own: a pool could be full of callers that are waiting for this very work.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    context = contextvars.copy_context()

    def run() -> None:
        try:
            future.set_result(context.run(work))
        except StopIteration as error:
            # An asyncio future cannot hold this one, and its waiter would never wake.
            future.set_exception(RuntimeError(f"The function raised {error!r}."))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="safepoint", daemon=True).start()
    return future


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _loop_is_running() -> bool:
    try:
        sys.modules["asyncio"].get_running_loop()
    except RuntimeError:
        return False
    return True
