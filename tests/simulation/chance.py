"""Chooses the moves. Trouble gathers around a call, so a life is a few calls with anything in between."""

from collections import Counter
from dataclasses import replace

from tests.simulation import scenario as s
from tests.simulation.operators import WISHES
from tests.simulation.provider import FATES
from tests.simulation.workers import TEMPERS
from tests.simulation.world import PEOPLE, POLLER

MOST_EPISODES = 4
_POINTS = ("next", "granted", "calling", "called", "reported", "looked", "end")
_HAPPENINGS = {
    "wait": 6,
    "hold": 2,
    "slow decision": 2,
    "race": 1,
    "help": 1,
    "successor": 2,
    "other run": 1.5,
    "thaw": 1.5,
    "poll": 1,
    "edit": 3,
    "break looks": 0.5,
    "desert": 0.2,
}
_LANDS_LATER, _COMMITS = "timeout, lands later", "commit, then 500"
_BRIEF = {"idle_seconds": 259200, "needs_approval": False}
# Narrower mixes: what the scenario has, what the provider does, and the only things that happen meanwhile.
MIXES = {
    "anything": ({}, None, None),
    "resends": (
        {"plan": ["ship"], "keyed": ["ship"], "looked_up": [], **_BRIEF},
        [_COMMITS, "429"],
        ["help"],
    ),
    "expiring keys": (
        {"plan": ["ship"], "keyed": ["ship"], "key_seconds": 150, **_BRIEF},
        [_COMMITS, _LANDS_LATER, "ok"],
        ["wait", "wait", "successor"],
    ),
    "slow people": ({"plan": ["ship"], "keyed": [], **_BRIEF}, [_LANDS_LATER], ["hold", "slow decision"]),
    "edits": (
        {"plan": ["read", "step", "refund", "ship"]},
        None,
        ["edit", "edit", "poll", "other run", "wait"],
    ),
}


def scenario_for(random, mix):
    return replace(s.Scenario.drawn(random), **MIXES[mix][0])


class Chance:
    """Each life has its own mix of faults. An even mix seldom repeats the few that a bug needs."""

    def __init__(self, random, world, mix):
        self.random, self.pick, self.world = random, random.choice, world
        self.episodes = self.pick([1, 1, 2, 2, 3, MOST_EPISODES])
        self.weights = {name: weight * self.pick([0.2, 1, 3]) for name, weight in _HAPPENINGS.items()}
        if "read" not in world.scenario.plan:
            self.weights["edit"] = 0
        doubtful = self.pick([_COMMITS, _LANDS_LATER, _LANDS_LATER])
        self.fates = [doubtful, doubtful, self.pick([*FATES, "ok", "429", "429"])]
        _, fates, happenings = MIXES[mix]
        self.fates, self.weights = fates or self.fates, Counter(happenings or self.weights)
        self.mishap_rate = self.pick([0, 0, 0.3])
        self.slots = 0

    def episode(self):
        """A worker comes to a call, makes it, and reports it or dies."""
        self.episodes -= 1
        runs = [run for run in s.RUNS if self.world.statuses.get(run) not in ("completed", "abandoned")]
        if self.episodes < 0 or not runs:
            return
        run = self.pick([runs[0], *runs])
        paused = [slot for slot, worker in self.world.workers.items() if worker.point == "reported"]
        slot = next((slot for slot in paused if slot[0] == run), None) or self._new_slot(run)
        if "read" in self.world.scenario.plan and self.random.random() < 0.5:
            yield self._work(slot, self.pick(["next", "read"]))
            yield from self._meanwhile(run, slot, [1, 2])
        yield self._work(slot, self.pick(["granted", "calling", "calling", "calling"]), "drive")
        yield from self._meanwhile(run, slot, [0, 1, 1, 2])
        if slot not in self.world.workers or self.random.random() < 0.1:
            return
        yield self._work(slot, "called")
        yield from self._meanwhile(run, slot, [0, 0, 0, 1])
        if self.random.random() < 0.4:
            yield ["kill", slot, self.random.random() < 0.2]
        else:
            yield self._work(slot, self.pick(["reported", "reported", "called", "end"]))
        yield from self._meanwhile(run, slot, [0, 0, 1, 2])

    def _meanwhile(self, run, slot, counts):
        for name in self.random.choices(list(self.weights), list(self.weights.values()), k=self.pick(counts)):
            yield from self._happening(name, run, slot)

    def _happening(self, name, run, slot):
        pick = self.pick
        match name:
            case "wait":
                return [self._wait()]
            case "hold":
                return [
                    ["help", run, "hold"],
                    pick([self._wait(), ["wait", self.random.randint(1, s.LEASE_SECONDS)]]),
                ]
            case "slow decision":
                return [["look", PEOPLE[1], run, "help"], self._wait(), ["decide", PEOPLE[1]]]
            case "race":
                looks = [["look", person, run, pick(["help", pick(WISHES)])] for person in PEOPLE]
                return [*looks, *(["decide", person] for person in self.random.sample(PEOPLE, 2))]
            case "help":
                return [["help", run, pick(["help", pick(WISHES)])]]
            case "successor":
                return [self._work(self._new_slot(run), pick([*_POINTS, "end", "end"]), "drive")]
            case "other run":
                other = next(other for other in s.RUNS if other != run)
                return [self._work(self._new_slot(other), pick(["end", pick(_POINTS)]), tempers=TEMPERS[:2])]
            case "thaw":
                frozen = [other for other in self.world.workers if other != slot]
                return [self._work(pick(frozen), pick(_POINTS))] if frozen else []
            case "poll":
                return [["work", POLLER, pick(["looked", "end"])]]
            case "edit":
                return [["edit", pick([False, True])], *pick([[], [["help", run, "reverify"]]])]
            case "break looks":
                return [["break_looks", not self.world.looks_fail]]
        return [["desert"]]

    def _new_slot(self, run):
        self.slots += 1
        return f"{run}{self.slots}"

    def _work(self, slot, until, how="work", tempers=("careful", "careful", "careful", "impatient")):
        mishaps = [self._mishap() for _ in range(4)] if self.mishap_rate else []
        return [how, slot, until, self.pick(tempers), [self.pick(self.fates) for _ in range(2)], mishaps]

    def _wait(self):
        """Part of a lease, part of settle time after it, just past both, or up to the key's expiry."""
        lease, scenario = s.LEASE_SECONDS, self.world.scenario
        settled, expiry = lease + scenario.settle_seconds, min(scenario.key_seconds, s.CHECK_WAIT_SECONDS)
        spans = [(1, lease), (lease, settled), (settled, settled + lease)] * 2 + [(expiry - 100, expiry + 20)]
        return [
            "wait",
            self.random.randint(*self.pick(spans)),
            self.pick([0, 1, 2]),
            self.random.random() < 0.2,
        ]

    def _mishap(self):
        if self.random.random() < self.mishap_rate:
            return self.pick(["reply lost", self.random.randrange(25)])
        return None
