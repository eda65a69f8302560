"""Whatever is written between the fast path's read and its commit, the worker does not get round it."""

from datetime import timedelta

import pytest
from django.db import models
from django.utils import timezone

from effects.models import Attempt, Premise
from runs.fastpath import commits
from runs.models import Run, Step
from tests.core.profiles.test_profiles import change
from tests.runs.fastpath.test_fast_path import is_express, step
from tests.runs.protocol.test_pauses import pause
from tests.support.api import at_once


@pytest.fixture
def run(agent):
    run = agent.start()
    assert is_express(step(run, "first"))
    return run


@pytest.fixture
def meanwhile(monkeypatch):
    """Have something done just before the next commit."""
    commit = commits.commit

    def meanwhile(write):
        def commit_late(*batch, **terms):
            monkeypatch.setattr(commits, "commit", commit)
            at_once(write)
            commit(*batch, **terms)

        monkeypatch.setattr(commits, "commit", commit_late)

    return meanwhile


@pytest.mark.parametrize("column", ["epoch", "lease_expires_at"])
def test_the_fence_holds_against_a_write_that_leaves_no_stamp(run, meanwhile, column):
    value = 2 if column == "epoch" else timezone.now() - timedelta(seconds=1)

    meanwhile(lambda: models.QuerySet(Run).update(**{column: value}))

    assert (step(run).code, run.intend().code, Step.objects.count()) == ("lease_lost", "lease_lost", 1)


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("complete", {}),
        ("effects", {"name": "a", "key": "b"}),
        ("premises", {"name": "a", "key": "b", "value": 1}),
    ],
)
def test_a_hold_stops_the_request(run, meanwhile, operator, route, fields):
    meanwhile(lambda: operator.decide(run, "hold").ok)

    assert (run.post(route, **fields).code, run.status) == ("lease_lost", "held")
    assert (Attempt.objects.count(), Premise.objects.count()) == (0, 0)


def test_an_intent_stops_the_completion(run, meanwhile):
    meanwhile(lambda: run.intend().ok)

    assert (run.post("complete").code, run.status) == ("effect_in_flight", "running")


def test_a_new_run_meets_another_claim_a_pause_and_a_policy(agent, meanwhile, administrator):
    def claim(key):
        return agent.post("/runs/claim", {"key": key})

    meanwhile(lambda: claim("twice").ok)
    assert claim("twice").code == "run_busy"

    meanwhile(lambda: change(administrator, policy={"lease_seconds": 77}).ok)
    assert claim("later").ok["run"]["policy"]["lease_seconds"] == 77

    meanwhile(lambda: pause(administrator, agent="support"))
    assert claim("paused").code == "run_suspended"


def test_of_claims_at_once_on_both_paths_one_starts_the_run(agent):
    for key in "abc":
        # A thread's turn takes a lock, and so the ordinary path.
        bodies = [{"key": key}, {"key": key, "thread": key}] * 2
        answers = at_once(*(lambda body=body: agent.post("/runs/claim", body) for body in bodies))

        assert sorted(answer.status for answer in answers) == [200, 409, 409, 409]


WRITES = {
    "save": lambda row, column: row.save(),
    "save with fields": lambda row, column: row.save(update_fields=[column]),
    "save_changes": lambda row, column: row.save_changes(),
    "bulk_update": lambda row, column: Run.objects.bulk_update([row], [column]),
    "upsert": lambda row, column: Run.objects.bulk_create(
        [row], update_conflicts=True, unique_fields=["id"], update_fields=[column]
    ),
    "update_or_create": lambda row, column: Run.objects.update_or_create(
        id=row.id, defaults={column: getattr(row, column)}
    ),
    "through the agent": lambda row, column: row.agent.runs.update(**{column: getattr(row, column)}),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_every_ordinary_write_is_seen_by_the_workers_step(run, meanwhile, write):
    row = Run.objects.get()
    row.seq = 100
    meanwhile(lambda: write(row, "seq"))
    assert step(run, "second").ok["seq"] == 101

    row = Run.objects.get()
    row.epoch += 1
    meanwhile(lambda: write(row, "epoch"))

    assert (step(run).code, Step.objects.count()) == ("lease_lost", 2)


def test_saving_an_old_copy_does_not_bring_a_fenced_worker_back(run, clock):
    old = Run.objects.get()
    clock.sweep_after(31)
    assert run.claim()["epoch"] == 2

    old.title, old.labels["team"] = "Renamed", "a"
    old.save()

    assert run.post("heartbeat", epoch=1).code == "lease_lost"
    assert (step(run).status, run.get()["title"], run.get()["labels"]) == (200, "Renamed", {"team": "a"})
