"""Kills something while a person's pause stands, or as it is lifted."""

import itertools
import time
from collections.abc import Callable
from functools import partial

from benchmarks.chaos.api import Api
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.schedule import Fault, Moment
from benchmarks.chaos.starts import Starts
from benchmarks.chaos.trigger import Scene, Trigger

MOMENTS = (Moment.PAUSED, Moment.LIFT_POSTED)
# Each covers `credit`.
_SUBJECTS = ({"agent": "support"}, {"effect": "c*"}, {"agent": "support", "effect": "credit"})


class Pauser:
    def __init__(self, api: Api, journal: Journal, trigger: Trigger) -> None:
        self._api, self._journal, self._trigger = api, journal, trigger
        self._subjects = enumerate(itertools.cycle(_SUBJECTS))

    def around(self, fault: Fault, wait: Callable[[Callable[[], bool]], bool]) -> None:
        number, subject = next(self._subjects)
        pause, began_at = self._api.post("/pauses", **subject, note="Chaos."), time.monotonic()
        if fault.moment is Moment.PAUSED:
            self._trigger.strike(fault, Scene())
        # So that at least one run meets the pause, and does so after the kill.
        run_id = Starts(self._api, self._journal).errand("credit", f"paused-{number}")
        wait(partial(self._has_stopped, run_id))
        self._journal.note("pause", covers=subject.get("effect", "*"), span=[began_at, time.monotonic()])
        lift = partial(self._api.post, f"/pauses/{pause['id']}/lift")
        if fault.moment is Moment.LIFT_POSTED:
            self._trigger.fire(fault, lift)
        else:
            lift()

    def _has_stopped(self, run_id: str) -> bool:
        time.sleep(0.2)
        return self._api.get(f"/runs/{run_id}")["status"] in ("suspended", "completed")
