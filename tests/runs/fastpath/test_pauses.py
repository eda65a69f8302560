"""A pause reaches the fast path at once, and costs nothing while none applies."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.fastpath import requests
from tests.runs.fastpath.test_fast_path import is_express, step
from tests.runs.protocol.test_breaker import fail, standing
from tests.runs.protocol.test_pauses import lift, pause
from tests.support.api import Agent, at_once


def queries_of_a_run(agent, key):
    with CaptureQueriesContext(connection) as queries:
        run = agent.start(key)
        answers = [step(run), run.post("checkpoints", state=1), order := run.intend()]
        answers.append(run.report(order, "applied"))
    return [query["sql"] for query in queries], all(map(is_express, answers))


@pytest.mark.parametrize("is_fast", [True, False])
def test_an_agent_with_no_pause_makes_no_query_for_one(agent, operator, monkeypatch, is_fast):
    if not is_fast:
        monkeypatch.setattr(requests, "BODY_BYTES", 0)
    queries_of_a_run(agent, "warm")
    before, _ = queries_of_a_run(agent, "before")
    Agent("billing")
    pause(operator, agent="billing")
    lift(operator, pause(operator, effect="refund"))
    fail(agent, 1, "email")
    queries_of_a_run(agent, "warm again")

    after, was_fast = queries_of_a_run(agent, "after")

    assert (len(after), was_fast) == (len(before), is_fast)
    assert not [sql for sql in after if "core_pause" in sql]
    # The agent's row is read on its own only with the token, which the ordinary path does for each request.
    assert sum(sql.startswith('SELECT "core_agent"') for sql in after) == (0 if is_fast else 5)


def test_a_process_that_remembers_the_agent_from_before_the_pause_sends_nothing(agent, operator):
    run = agent.start()
    assert is_express(run.send("first"))
    pause(operator, effect="refund")

    assert run.intend().code == "run_suspended"
    other = agent.start("other")
    assert is_express(other.send("email"))


def test_it_stores_no_second_step_and_misses_no_answer_that_ends_a_row(agent, operator):
    run = agent.start()
    order = run.send(outcome=None)
    fail(agent, 4)
    run.report(order, "applied")
    fail(agent, 1, prefix="later")
    assert standing(operator) == []

    step(run, "which finds the agent out of date")
    assert is_express(step(run))
    pause(operator, agent="support")
    assert step(run, "b").code == "run_suspended"


def test_racing_reports_trip_one_breaker_and_racing_sends_make_one_trial(agent, operator, clock):
    runs = [agent.start(f"run-{number}", lease_seconds=100) for number in range(10)]
    orders = [(run, run.send(outcome=None)) for run in runs[:6]]

    at_once(*(lambda run=run, order=order: run.report(order, "unknown") for run, order in orders))
    assert len(standing(operator)) == 1
    clock.wait(30)

    assert sorted(answer.status for answer in at_once(*(run.intend for run in runs[6:]))) == [200, *[409] * 3]
