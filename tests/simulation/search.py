"""Plays lives, and shrinks one that broke a promise to a trace that can be kept."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import asdict

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.simulation import scenario as s
from tests.simulation.chance import MIXES, MOST_EPISODES, Chance, scenario_for
from tests.simulation.world import World


class Found(BaseException):
    """Passes through Hypothesis, whose shrinker can do nothing with a seed, on its way to `shrink`."""


def search(clock, *, seed, lives, mix=None):
    """Return the trace of the first life that broke a promise, or None, and a tally of what happened."""
    tally = Counter()

    class Life(RuleBasedStateMachine):
        world = None

        # A plain generator, because Hypothesis's own draws spend most lives on variations of one.
        @initialize(random=st.randoms(use_true_random=True))
        def begin(self, random):
            chosen = mix or random.choice([*MIXES, *["anything"] * 3])
            self.world = World(scenario_for(random, chosen), clock)
            self.chance = Chance(random, self.world, chosen)

        @rule()
        def episode(self):
            for move in self.chance.episode():
                self.play(move)

        def play(self, move):
            world = self.world
            try:
                world.play(move)
            except Exception:
                self.world = None
                world.close()
                raise Found({"scenario": asdict(world.scenario), "moves": world.trace}) from None

        def teardown(self):
            if self.world:
                self.play(["end"])
                tally.update(self.world.tally)

    settings = hypothesis.settings(
        max_examples=lives,
        stateful_step_count=MOST_EPISODES,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        database=None,
        deadline=None,
    )
    try:
        run_state_machine_as_test(hypothesis.seed(seed)(Life), settings=settings)
    except Found as found:
        return found.args[0], tally
    return None, tally


def replay(clock, trace):
    """Return the broken promise or other error, with the life's story as a note, or None."""
    with closing(World(s.Scenario(**trace["scenario"]), clock)) as world:
        try:
            for move in [*(move for move in trace["moves"] if move != ["end"]), ["end"]]:
                world.play(move)
        except Exception as broken:
            broken.add_note("\n".join([str(world.scenario), *world.log, json.dumps(trace)]))
            return broken
    return None


def shrink(trace, still_fails):
    """Drop moves for as long as the failure stays, and then the mishaps of those that are left."""
    moves = [move for move in trace["moves"] if move != ["end"]]
    for size in (3, 1):
        for start in reversed(range(0, len(moves), size)):
            fewer = moves[:start] + moves[start + size :]
            if still_fails(trace | {"moves": fewer}):
                moves = fewer
    calm = [move[:5] for move in moves]
    return trace | {"moves": calm if still_fails(trace | {"moves": calm}) else moves}


def written(trace):
    moves = ",\n".join(f"  {json.dumps(move)}" for move in trace["moves"])
    return f'{{"scenario": {json.dumps(trace["scenario"])},\n "moves": [\n{moves}\n]}}\n'
