"""The five promises hold in simulated lives, and stop holding when a safety rule is removed."""

import itertools
import json
import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.simulation.checker import Broken
from tests.simulation.mutations import MUTATIONS, mutated
from tests.simulation.search import replay, search, shrink, written

pytestmark = pytest.mark.usefixtures("database")

TRACES = Path(__file__).parent / "traces"
MANUAL = Path(__file__).parents[2] / "docs/proof.md"
SEED = int(os.environ.get("SIMULATION_SEED", 0))
LIVES = int(os.environ.get("SIMULATION_LIVES", 0))
MIX = os.environ.get("SIMULATION_MIX")


def kept(folder, name):
    return TRACES / folder / f"{name.replace(' ', '-')}.json"


def explore(clock, seed, lives):
    trace, tally = search(clock, seed=seed, lives=lives, mix=MIX)
    print(*(f"{count:8} {what}" for what, count in sorted(tally.items())), sep="\n")
    if trace:
        raise replay(clock, shrink(trace, lambda shorter: replay(clock, shorter)))
    return tally


def test_the_promises_hold(clock):
    assert explore(clock, SEED, LIVES or 3)["effects"]


@pytest.mark.slow
@pytest.mark.thorough
def test_they_hold_in_more_lives(clock):
    assert explore(clock, SEED + 1, 25)["effects"]


def test_the_checker_and_the_provider_know_no_product_code():
    for name in ("checker", "provider", "scenario"):
        source = (Path(__file__).parent / f"{name}.py").read_text()
        imported = set(re.findall(r"^\s*(?:from|import) ([\w.]+)", source, re.M))
        assert imported <= {"collections", "dataclasses", "tests.simulation"}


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
            trace, tally = search(clock, seed=next(seeds), lives=min(LIVES or 50, 50), mix=MIX)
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
