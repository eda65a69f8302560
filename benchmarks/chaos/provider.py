"""The outside world. It keeps its own count, and fails in the ways that leave a caller in doubt."""

import itertools
import json
import random
import threading
import time
import uuid
from collections import Counter, defaultdict
from enum import Enum, auto
from typing import Any

from benchmarks.chaos.schedule import OF_A_TICKET, PAYOUT, Moment, Name, Target
from benchmarks.chaos.serving import Request, Response, Service
from benchmarks.chaos.trigger import Scene, Trigger

# An older call is dropped, so that settle time covers delivery however slow the machine is.
LONGEST_LAG_SECONDS = 1.5
_LATE_SECONDS = 1.0
_FAILURE = Response.of({"error": "Something went wrong."}, 500)


class Fate(Enum):
    """All but the first are answered with a 500."""

    ANSWERED = auto()
    APPLIED = auto()
    LATE = auto()
    DROPPED = auto()


_ODDS = (97, 1, 1, 1)
# Whatever the seed, each sort of effect is in doubt once when it happened and once when it did not.
_FIRST_CALLS: dict[Name, Fate] = {
    (name, str(ticket), "0"): fate
    for ticket, (fate, name) in enumerate(itertools.product((Fate.DROPPED, Fate.APPLIED), OF_A_TICKET))
}


class Provider(Service):
    def __init__(self, trigger: Trigger, seed: int) -> None:
        super().__init__()
        self._trigger, self._seed = trigger, seed
        self._lock = threading.Lock()
        self._calls: Counter[Name] = Counter()
        self._receipts: dict[Name, list[str]] = defaultdict(list)
        self._by_reference: dict[str, str] = {}
        self._payouts: list[tuple[str, str]] = []
        self._outage = itertools.cycle((Fate.APPLIED, Fate.DROPPED))
        self.pays_out = False

    @property
    def receipts(self) -> dict[Name, list[str]]:
        """One for each time that an effect was applied."""
        with self._lock:
            return {name: list(receipts) for name, receipts in self._receipts.items()}

    @property
    def applied(self) -> int:
        return len(self._receipts)

    def payouts(self) -> list[tuple[str, str]]:
        """Its export: the receipt and the reference of each."""
        with self._lock:
            return list(self._payouts)

    def answer(self, request: Request) -> Response:
        match request.path.split("/")[1:]:
            case ["calls"]:
                return self._call(json.loads(request.body))
            case ["receipts", reference, *agent]:
                found = self._by_reference.get(reference)
                self._trigger.reached(Moment.LOOK_UP, Scene(*agent))
                return Response.of({"data": [found] if found else []})
            case ["accounts", ticket]:
                receipts = self.receipts
                charges = sum(name[:2] == ("charge", ticket) for name in receipts)
                return Response.of({"ticket": ticket, "charges": charges})
            case ["addresses", ticket]:
                self._trigger.reached(Moment.LOOK_UP, Scene())
                # One customer in four moves house in the middle of the run.
                has_moved = int(ticket) % 4 == 0 and ("ship", ticket, "0") in self._receipts
                return Response.of({"street": "2 New Road" if has_moved else "1 Old Road"})
        return Response.of({"error": "No such route."}, 404)

    def _call(self, call: dict[str, Any]) -> Response:
        name, scene = tuple(call["name"]), Scene(call["agent"])
        with self._lock:
            self._calls[name] += 1
            chance = random.Random(f"{self._seed} {name} {self._calls[name]}")
            fate = chance.choices(list(Fate), _ODDS)[0]
            fate = _FIRST_CALLS.get(name, fate) if self._calls[name] == 1 else fate
            fate = next(self._outage) if name[0] == PAYOUT and not self.pays_out else fate
        if self._trigger.reached(Moment.CALL_IN_TRANSIT, scene) is Target.AGENT:
            fate = chance.choice([Fate.DROPPED, Fate.LATE])
        if fate is Fate.LATE:
            threading.Timer(_LATE_SECONDS, self._apply, [call]).start()
        if fate in (Fate.DROPPED, Fate.LATE) or (receipt := self._apply(call)) is None:
            return _FAILURE
        self._trigger.reached(Moment.CALL_APPLIED, scene)
        return Response.of(receipt) if fate is Fate.ANSWERED else _FAILURE

    def _apply(self, call: dict[str, Any]) -> str | None:
        with self._lock:
            if time.monotonic() - call["sent_at"] > LONGEST_LAG_SECONDS:
                return None
            if not (call["keyed"] and call["reference"] in self._by_reference):
                receipt = self._by_reference[call["reference"]] = uuid.uuid4().hex
                self._receipts[tuple(call["name"])].append(receipt)
                if call["name"][0] == PAYOUT:
                    self._payouts.append((receipt, call["reference"]))
            return self._by_reference[call["reference"]]
