"""Whatever a worker sends, both paths give the same answers and store the same rows."""

import itertools
import random
import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.utils import timezone

from effects.models import Attempt, Change, Effect, Premise
from effects.models.ledger import OPEN
from runs.fastpath import requests
from runs.models import Checkpoint, Event, Run, Step
from tests.support.api import BY_AGENT, Agent, Person

ON_ORDER = {"resource": "order:1"}
# What differs between two runs that lived alike.
_OWN = {"project_id", "agent_id", "stamp"}


@pytest.fixture
def compare(transactional_db, clock, monkeypatch):
    """Live one life with the fast path and one without. Return how often it was taken."""

    def live(life, project):
        clock.wait(datetime(2030, 1, 1, tzinfo=UTC) - timezone.now())
        run = Agent(project=project).start(max_resumes=50)
        told = [repr(answer) for answer in life(run, Person(project=project))]
        told += _rows(Run.objects.filter(id=run.id))
        for model in (Event, Step, Checkpoint, Effect, Premise):
            told += _rows(model.objects.filter(run_id=run.id).order_by("seq"))
        told += _rows(Attempt.objects.filter(run_id=run.id).order_by("effect__seq", "number"))
        told += _rows(Change.objects.filter(project__name=project).order_by("number"))
        assert set(Effect.objects.filter(OPEN)) == {each for each in Effect.objects.all() if each.is_open}
        return [re.sub("[0-9a-f-]{32,36}", "id", line) for line in told]

    def compare(life):
        taken, answer = [], requests.answer
        with monkeypatch.context() as patch:
            patch.setattr(requests, "answer", lambda *request: taken.append(answer(*request)) or taken[-1])
            express = live(life, "one")
            patch.setattr(requests, "answer", lambda *request: None)
            _reverse_unordered_rows("on")
            assert express == live(life, "two")
        return sum(map(bool, taken))

    yield compare
    _reverse_unordered_rows("off")


def _reverse_unordered_rows(switch):
    """PostgreSQL may give them in any order, so nothing may depend on it."""
    if connection.vendor == "sqlite":
        connection.cursor().execute(f"PRAGMA reverse_unordered_selects = {switch}")


def _rows(rows):
    own = _OWN | ({"id"} if rows.model._meta.auto_field else set())
    return [repr({name: row[name] for name in row if name not in own}) for row in rows.values()]


@pytest.mark.parametrize("outcome", [None, "applied", "not_applied", "unknown"])
def test_a_resend_in_the_first_epoch_meets_its_effect(compare, outcome):
    def life(run, operator):
        yield run.send(outcome=outcome, idempotent_seconds=3600)
        yield run.intend(resend=True)

    assert compare(life)


def test_effects_on_a_resource_meet_the_changes_of_others(compare):
    def life(run, operator):
        yield run.read(1, **ON_ORDER)
        for outcome in ("not_applied", "applied"):
            yield run.send(key=outcome, outcome=outcome, **ON_ORDER)
        yield (order := run.intend(**ON_ORDER))
        operator.post("/changes", ON_ORDER).ok  # noqa: B018
        yield run.report(order, "applied")
        yield run.intend("next", **ON_ORDER).code

    assert compare(life) == 8


def test_a_whole_run_with_effects_side_by_side(compare):
    def life(run, operator):
        yield run.read(1, **ON_ORDER)
        orders = [run.intend(key=key).ok for key in "abc"]
        for place, outcome in [(1, "applied"), (0, "not_applied")]:
            yield run.report(orders[place], outcome)
            yield Run.objects.get(id=run.id).due_at
        yield run.post("complete").code
        yield run.report(orders[2], "applied")
        yield run.post("complete", result=[1])

    assert compare(life) == 9


def test_several_calls_in_flight_are_lost_in_one_order(compare):
    def life(run, operator):
        yield [run.intend(key=key).ok for key in "abc"]
        yield run.release()

    assert compare(life)


def test_several_findings_close_in_one_order(compare):
    def life(run, operator):
        yield run.read(1)
        yield run.release()
        yield run.claim_answering(value=2)
        yield operator.decide(run, "hold", note="Wait.").ok
        yield operator.decide(run, "abandon", note="Too late.")

    assert compare(life)


def test_null_is_a_value_where_any_json_may_stand(compare):
    def life(run, operator):
        yield run.post("checkpoints", state=None, position=None, patch=None)
        yield run.post("checkpoints", state=1, position=None)
        yield (order := run.intend(request=None, match=None, summary=None))
        yield run.report(order, "applied", result=None, error=None)

    assert compare(life)


@pytest.mark.parametrize("seed", range(2))
def test_a_random_life(compare, clock, seed):
    def life(run, operator):
        pick, orders = random.Random(seed).choice, []

        def intend():
            means = pick(
                [{}, {}, {"idempotent_seconds": 900}, {"check": BY_AGENT}, {"resend": True}, ON_ORDER]
            )
            order = run.intend(key=pick("abcdefgh"), request=pick([None, 1, 1]), **means)
            orders.extend([order] if order.get("action") == "send" else [])
            return order

        def report():
            outcome = pick(["applied", "applied", "applied", "not_applied", "unknown"])
            return orders and run.report(pick([orders[-1], *orders[-2:]]), outcome, result=pick([None, 1]))

        def recover():
            for finding in run.get()["findings"]:
                if finding["code"] == "effect_unknown":
                    yield operator.decide(
                        run, "resolve", {"id": finding["effect_id"]}, outcome="applied", force=True
                    )
            for check in sorted(run.agent.checks(), key=lambda check: check["key"]):
                yield run.agent.answer(check, outcome="applied")
            yield from (operator.decide(run, "approve"), operator.decide(run, "resume"), run.claim())

        moves = [
            lambda: run.post("checkpoints", state=["turn" * 30] * pick(range(4)), position=pick([None, 1])),
            lambda: run.post("steps", key=pick("abcdef"), result=pick([None, 1])),
            *itertools.repeat(intend, 2),
            *itertools.repeat(report, 2),
        ]
        for _ in range(30):
            yield from [pick(moves)()] if run.status == "running" else recover()
            clock.wait(0.25)

    assert compare(life) >= 3
