"""The five promises hold in simulated lives, and stop holding when a safety rule is removed."""

import itertools
import json
import os
import re
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.simulation.mutations import MUTATIONS, mutated
from tests.simulation.promises import Broken
from tests.simulation.search import replay, search, shrink, written

pytestmark = pytest.mark.usefixtures("database")

TRACES = Path(__file__).parent / "traces"
MANUAL = Path(__file__).parents[2] / "docs/development/testing.md"
SEED = int(os.environ.get("SIMULATION_SEED", 0))
LIVES = int(os.environ.get("SIMULATION_LIVES", 0))
SECONDS = int(os.environ.get("SIMULATION_SECONDS", 120))
MIX = os.environ.get("SIMULATION_MIX")
# A search that no longer comes to one of these would pass, and prove nothing about it.
TO_BE_REACHED = {
    "claim after: replanned",
    "claim after: rewound",
    "approve: second_person_needed",
    "approved by 1",
    "approved by 2",
    "approved by 2 again, for a new plan",
    "undo: carried out",
    "undo: cleanup_refused",
    "restore: a send forgotten",
    "restore: sent again once the hold was lifted",
    "lift: ok",
    "effects: replay_pending",
    "replay: resumed past an effect",
    "replay: reworded",
    "replay: a checkpoint before what is expected",
    "replay: a second action refused",
    "replay: a new key held, of a caller that says how it resumes",
    "replay: a new key held, of a plain caller",
    "replay: the end held, of a caller that says how it resumes",
    "replay: the same call under another key",
    "second key: a person said that it was different",
    "second key: another path has other values",
    "premise: another's edit in a late baseline",
    "finding: effect_unknown",
    "pause: claim stopped",
    "pause: effects stopped",
    "breaker: a trial",
    "limit: a send that fits",
    "limit: passed by approval",
    "server deaths",
}
# A machine that is too slow to reach them all in its time plays on, up to this many lives.
MOST_LIVES = 300


def kept(folder, name):
    return TRACES / folder / f"{name.replace(' ', '-')}.json"


def after(lives):
    return lambda tally: tally["lives"] >= lives


def unreached(tally):
    return [] if MIX else sorted(what for what in TO_BE_REACHED if not tally[what])


def explore(clock, seed, enough):
    trace, tally = search(clock, seed=seed, enough=enough, mix=MIX)
    print(*(f"{count:8} {what}" for what, count in sorted(tally.items())), sep="\n")
    if trace:
        raise replay(clock, shrink(trace, lambda shorter: replay(clock, shorter)))
    return tally


def test_the_promises_hold(clock):
    assert explore(clock, SEED, after(LIVES or 6))["effects"]


@pytest.mark.slow
def test_they_hold_in_as_many_lives_as_there_is_time_for(clock):
    # The moved clock leaves this one alone.
    ends_at = time.monotonic() + SECONDS

    def enough(tally):
        return time.monotonic() >= ends_at and (not unreached(tally) or tally["lives"] >= MOST_LIVES)

    assert unreached(explore(clock, SEED + 1, enough)) == []


def test_the_checker_and_the_provider_know_no_product_code():
    folder = Path(__file__).parent
    names = [*(path.stem for path in folder.glob("*checker.py")), "story", "promises", "provider", "scenario"]
    own = {"tests.simulation", *(f"tests.simulation.{name}" for name in names)}
    for name in names:
        imported = set(re.findall(r"^\s*(?:from|import) ([\w.]+)", (folder / f"{name}.py").read_text(), re.M))
        assert imported <= {"collections", "dataclasses", *own}


def find_traces(clock, names):
    """Remove all these rules at once, which saves a search for each, and see which one a failure rests on."""

    def fails_without(name):
        def fails(trace):
            with mutated(name):
                return isinstance(replay(clock, trace), Broken)

        return fails

    lives, seeds = 0, itertools.count(SEED)
    while names and lives < (LIVES or 2000):
        with ExitStack() as stack:
            for name in names:
                stack.enter_context(mutated(name))
            trace, tally = search(clock, seed=next(seeds), enough=after(min(LIVES or 50, 50)), mix=MIX)
        lives += tally["lives"] + bool(trace)
        if trace and replay(clock, trace):
            raise replay(clock, shrink(trace, lambda shorter: replay(clock, shorter)))
        if name := trace and next((name for name in names if fails_without(name)(trace)), None):
            print(f"Found after {lives} lives: {name}", flush=True)
            kept("mutations", name).write_text(written(shrink(trace, fails_without(name))))
            names.remove(name)


def test_the_search_has_found_a_trace_for_every_rule(clock):
    missing = [name for name in MUTATIONS if not kept("mutations", name).exists()]

    find_traces(clock, missing)

    assert missing == []


@pytest.mark.parametrize("path", sorted(TRACES.glob("faults/*.json")), ids=lambda path: path.stem)
def test_a_life_that_once_broke_a_promise_keeps_it(path, clock):
    if broken := replay(clock, json.loads(path.read_text())):
        raise broken


@pytest.mark.slow
@pytest.mark.parametrize("name", MUTATIONS)
def test_a_promise_breaks_without_the_rule(name, clock):
    trace = json.loads(kept("mutations", name).read_text())

    with mutated(name):
        broken = replay(clock, trace)
    assert isinstance(broken, Broken)
    assert f"| {name.capitalize()} | {broken} |" in MANUAL.read_text()
    if broken := replay(clock, trace):
        raise broken
