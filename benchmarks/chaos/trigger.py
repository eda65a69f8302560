"""Fires the next fault when its moment comes, from the thread that is holding up that very request."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.chaos.schedule import Fault, Moment, Target

# If no request reaches the moment in this time, the fault is fired anyway, and counted as "any time".
_PATIENCE_SECONDS = 5
# About as long as a node takes over a write.
_REQUEST_SECONDS = 0.015


@dataclass(frozen=True)
class Scene:
    """The processes that a request is passing through."""

    agent: str = ""
    # A web node or a Celery worker.
    server: str = ""


class Trigger:
    def __init__(self, kill: Callable[[Fault, Scene], None]) -> None:
        self.fired: list[Fault] = []
        self._kill = kill
        self._armed: Fault | None = None
        self._lock = threading.Lock()
        self._done = threading.Event()

    def fire(self, fault: Fault, cause: Callable[[], object] = lambda: None) -> None:
        """Returns once it has been fired. `cause` brings about a moment that does not come by itself."""
        self._done.clear()
        self._armed = fault
        cause()
        if fault.moment is not Moment.ANY and self._done.wait(_PATIENCE_SECONDS):
            return
        if self._take(fault.moment):
            self._strike_armed(replace(fault, moment=Moment.ANY), Scene())
        self._done.wait()

    def reached(self, moment: Moment, scene: Scene) -> Target | None:
        """Return what was killed, if anything."""
        fault = self._take(moment)
        if fault is None:
            return None
        if moment in (Moment.INTENT_POSTED, Moment.OUTCOME_POSTED, Moment.LIFT_POSTED):
            time.sleep(fault.chance * _REQUEST_SECONDS)
        self._strike_armed(fault, scene)
        return fault.target

    def strike(self, fault: Fault, scene: Scene) -> None:
        self._kill(fault, scene)
        self.fired.append(fault)

    def _take(self, moment: Moment) -> Fault | None:
        with self._lock:
            fault = self._armed
            if fault is None or fault.moment is not moment:
                return None
            self._armed = None
            return fault

    def _strike_armed(self, fault: Fault, scene: Scene) -> None:
        try:
            self.strike(fault, scene)
        finally:
            self._done.set()
