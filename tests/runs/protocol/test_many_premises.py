"""A live run's requests read only the premises that can matter, and are judged as if they read them all."""

from collections import Counter

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from effects.models import Premise
from effects.premises import FOREMOST

ORDER = {"total": 40}
MANY = FOREMOST + 4
LAST = str(MANY - 1)


def read(run, number, value=ORDER, **fields):
    return run.read(value, key=str(number), **{"resource": f"{run.key}:{number}"} | fields)


def reading(agent, clock, count=MANY, **fields):
    """The last premise is the freshest, so only what happens to it can bring it to the front."""
    run = agent.start(f"reads-{count}", lease_seconds=3600)
    for number in range(count):
        read(run, number, **fields)
        clock.wait(0.01)
    return run


def asked(answer):
    return sorted(int(check["key"][0]) for check in answer["checks"])


@pytest.fixture
def cost(monkeypatch):
    """Counts the queries that some work makes, and the premises that they give it."""
    loaded, from_db = [], Premise.from_db
    monkeypatch.setattr(Premise, "from_db", lambda *row, **more: loaded.append(1) or from_db(*row, **more))

    def of(work):
        loaded.clear()
        with CaptureQueriesContext(connection) as queries:
            work()
        return Counter(queries=len(queries), premises=len(loaded))

    return of


def test_one_more_premise_or_effect_costs_the_same_however_many_there_are(agent, clock, cost):
    def change_one(run):
        order = run.intend("discount", resource=f"{run.key}:3", changes=["total"]).ok
        [check] = run.report(order, "applied")["checks"]
        agent.answer(check, value={"total": 30})

    def costs(run):
        return [cost(work) for work in (lambda: read(run, "new"), run.send, lambda: change_one(run))]

    # The first also fills this process's caches.
    _, few, many = (costs(reading(agent, clock, count)) for count in (5, MANY, 4 * MANY))

    assert few == many
    assert FOREMOST <= few[1]["premises"] <= 2 * FOREMOST


def test_each_premise_adds_the_same_to_a_claim(agent, clock, cost):
    def resume(run):
        run.release()
        answers = {check["id"]: {"value": ORDER} for check in run.claim()["checks"]}
        assert agent.post("/checks/answers", {"answers": answers}).ok
        assert run.claim().ok

    runs = [reading(agent, clock, count) for count in (10, 20, 30)]
    ten, twenty, thirty = (cost(lambda run=run: resume(run)) for run in runs)

    assert thirty - twenty == twenty - ten
    # Two checks, each opened and closed; the premise doubted and then cleared; a line of history.
    assert (thirty - twenty)["queries"] <= 10 * 7


@pytest.mark.parametrize("old", [1, FOREMOST - 1, FOREMOST, MANY])
def test_just_the_old_ones_are_checked(agent, clock, old):
    run = reading(agent, clock)
    clock.wait(61)
    for number in range(MANY - old):
        read(run, number)

    assert asked(run.intend()) == list(range(MANY - old, MANY))


def test_a_difference_in_the_freshest_holds_the_run(agent, clock):
    run = reading(agent, clock)
    read(run, LAST, {"total": 41})

    assert (run.intend().code, run.codes) == ("run_held", ["premise_changed"])


def test_another_runs_effect_on_the_freshest_holds_the_run(agent, clock):
    run = reading(agent, clock)
    agent.start("other").send(resource=f"{run.key}:{LAST}")

    assert (run.intend().code, run.codes) == ("run_held", ["premise_changed"])


@pytest.mark.parametrize(("key", "again"), [(LAST, [MANY - 1]), ("none", list(range(MANY)))])
def test_all_that_an_effect_changes_are_read_again(agent, clock, key, again):
    run = reading(agent, clock, resource="")
    order = run.intend(key=key, resource="elsewhere", changes=["total"]).ok

    assert asked(run.report(order, "applied")) == again
    assert asked(run.intend("email")) == again


def test_an_effect_in_flight_explains_no_difference_in_another_order(agent, clock):
    run = reading(agent, clock, resource="")
    run.send(key=LAST, changes=["total"], outcome=None)
    read(run, 0, {"total": 41}, resource="")

    assert run.intend("email").code == "run_held"
