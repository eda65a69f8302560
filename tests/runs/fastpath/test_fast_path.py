"""The fast path gives up nothing for its speed."""

import asyncio
from functools import partial

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from core.db.sql import writes
from core.models import Reply, Token
from core.payloads import Payload
from effects import changes, ledger
from effects.models import Attempt, Change, Effect
from runs.engine import enqueue
from runs.fastpath import commits, requests
from runs.jobs import lapses, sweep
from runs.models import Run, Step
from runs.protocol import leases
from runs.reports import verify_history
from tests.core.profiles.test_profiles import change
from tests.support.api import Agent, Person, at_once


def is_express(answer):
    return "X-Express" in answer.ok.headers


def step(run, key="a", result=1):
    return run.post("steps", key=key, result=result)


@pytest.fixture
def run(agent):
    """A live run, whose token this process remembers."""
    run = agent.start()
    run.post("checkpoints", state=0)
    run.send("first")
    assert is_express(step(run, "first"))
    return run


def test_a_profile_and_a_premise_do_not_take_an_effect_off_it(agent, administrator):
    change(administrator, effects=["refund"]).ok  # noqa: B018
    run = agent.start()
    run.read({"total": 1})

    order = run.intend()

    assert is_express(order)
    assert is_express(run.report(order, "applied"))


@pytest.mark.parametrize("ended", ["revoked_at", "expires_at"])
def test_a_token_that_has_just_ended_writes_nothing(run, ended):
    Token.objects.update(**{ended: timezone.now()})

    assert [step(run).status, run.intend().status, run.post("heartbeat").status] == [401] * 3
    assert [run.post("complete").status, run.agent.post("/runs/claim", {"key": "new"}).status] == [401] * 2
    assert (Step.objects.count(), Effect.objects.count(), Run.objects.get().status) == (1, 1, "running")


def test_a_permission_that_has_just_been_taken_away_counts(run, administrator):
    change(administrator, effects=[]).ok  # noqa: B018

    assert (run.intend().code, run.codes) == ("run_held", ["effect_forbidden"])


def test_nobody_else_can_write_to_the_run(run):
    path, body = f"/runs/{run.id}/steps", {"epoch": 1, "key": "a", "result": 1}

    for other, status in [(Agent("other"), 404), (Agent(project="other"), 404), (Person(), 403)]:
        assert is_express(run.post("heartbeat"))
        assert other.post(path, body).status == status


def test_a_worker_is_fenced_by_a_hold_that_this_process_never_saw(run, operator):
    operator.decide(run, "hold").ok  # noqa: B018

    assert (step(run).code, Step.objects.count()) == ("lease_lost", 1)


def test_a_worker_is_fenced_by_a_later_claim(run, clock):
    clock.sweep_after(31)
    assert run.claim()["epoch"] == 2
    run.epoch = 1

    assert (step(run).code, run.intend().code) == ("lease_lost", "lease_lost")


def test_a_lease_lapses_with_no_sweep(run, clock):
    clock.wait(31)

    assert step(run).code == "lease_lost"


def test_a_change_to_a_resource_stops_the_next_effect(agent):
    run = agent.start()
    run.read(1, resource="order:1")
    assert is_express(run.send("first"))

    agent.post("/changes", {"resource": "order:1"}).ok  # noqa: B018

    assert (run.intend().code, run.codes) == ("run_held", ["premise_changed"])


def test_what_was_written_before_stands(run):
    assert step(run, "first", result=2).ok["result"] == 1
    assert run.intend("first").ok["action"] == "skip"
    assert (Step.objects.count(), len(run.events("effect_started"))) == (1, 1)


def test_copies_of_one_intent_get_one_answer(run):
    def intend():
        return run.agent.post(f"/runs/{run.id}/effects", {"epoch": 1, "name": "a", "key": "b"}, once="k")

    answers = [*at_once(*[intend] * 4), intend()]

    assert {answer.ok.raw for answer in answers} == {answers[0].raw}
    assert (answers[0]["action"], len(run.events("effect_started"))) == ("send", 2)


def test_parallel_steps_are_all_kept_in_one_order(run):
    answers = at_once(*[lambda key=key: step(run, key) for key in "abcdef"])

    assert len({answer.ok["seq"] for answer in answers}) == 6
    assert verify_history.differences(run.id) == []


def test_plain_http_is_left_to_the_redirect(run, settings):
    settings.SECURE_SSL_REDIRECT = True
    environ = {
        "REQUEST_METHOD": "POST",
        "PATH_INFO": f"/api/v1/runs/{run.id}/heartbeat",
        "CONTENT_LENGTH": "11",
        "HTTP_AUTHORIZATION": f"Bearer {run.agent.token}",
    }

    assert requests.answer(environ, lambda: b'{"epoch":1}') is None
    assert requests.answer(environ | {"HTTP_X_FORWARDED_PROTO": "https"}, lambda: b'{"epoch":1}')


def test_no_task_is_prompted_for_a_check_that_is_not_stored_yet(agent, administrator, clock, monkeypatch):
    prompted = []
    monkeypatch.setattr(enqueue, "_send", lambda task: prompted.append(writes.open_batch() is None))
    administrator.post("/probes", {"name": "order", "url": "https://shop.invalid/order"}).ok  # noqa: B018
    run = agent.start(fresh_seconds=5)
    run.read(1, check={"by": "probe", "probe": "order"})
    clock.wait(6)

    assert (run.intend().code, prompted) == ("checks_needed", [True])


def test_a_commit_whose_reply_is_lost_takes_effect_once(run, monkeypatch):
    def commit_unheard(*batch, commit=commits.commit, **terms):
        commit(*batch, **terms)
        raise OperationalError

    def post(route, **fields):
        return run.agent.post(f"/runs/{run.id}/{route}", {"epoch": 1, **fields}, once=route).ok

    order, before = run.intend("earlier").ok, len(run.events())
    monkeypatch.setattr(commits, "commit", commit_unheard)

    assert run.report(order, "applied")["state"] == "applied"
    assert post("effects", name="a", key="b")["action"] == "send"
    assert post("checkpoints", state=1)["seq"] + 1 == step(run).ok["seq"]
    assert len(run.events()) == before + 4


def test_compiled_sql_joins_the_transaction_under_an_event_loop_too(run, monkeypatch):
    """Django gives a thread another connection while a loop runs in it."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")

    async def write_and_roll_back():
        with transaction.atomic():
            writes.insert(Reply(key="k", request_digest="d", body=Payload.of(1)))
            transaction.set_rollback(True)
        connection.close()

    asyncio.run(write_and_roll_back())

    assert not Reply.objects.filter(key="k").exists()


def test_an_effect_on_a_resource_stays_on_it_and_stops_the_other_readers(agent):
    run, other = agent.start(), agent.start("other")
    for reader in (run, other):
        reader.read(1, resource="order:1")

    order = run.intend(resource="order:1")

    assert is_express(order)
    assert Run.objects.get(id=other.id).due_at <= timezone.now()
    assert is_express(run.report(order, "applied"))
    assert is_express(run.intend("again", resource="order:1"))
    assert list(Change.objects.order_by("number").values_list("number", flat=True)) == [1, 2, 3]
    assert (other.intend().code, other.codes) == ("run_held", ["premise_changed"])


@pytest.mark.parametrize(("module", "name"), [(ledger, "start_attempt"), (commits, "commit")])
def test_a_change_that_commits_after_the_gate_has_looked_stops_the_effect(agent, monkeypatch, module, name):
    go_on = getattr(module, name)

    def after_a_change(*arguments, **options):
        monkeypatch.setattr(module, name, go_on)
        at_once(lambda: agent.post("/changes", {"resource": "order:1"}).ok)
        return go_on(*arguments, **options)

    run = agent.start()
    run.read(1, resource="order:1")
    monkeypatch.setattr(module, name, after_a_change)

    assert (run.intend(resource="order:1").code, run.codes) == ("run_held", ["premise_changed"])
    assert not Attempt.objects.exists()


def test_of_runs_that_act_on_one_resource_at_once_one_may_send(agent):
    for order in range(3):
        runs = [agent.start(f"{order}-{number}") for number in range(4)]
        for run in runs:
            run.read(1, resource=f"order:{order}")

        answers = at_once(*[partial(run.intend, resource=f"order:{order}") for run in runs])

        assert sorted(answer.get("action") or answer.code for answer in answers) == ["run_held"] * 3 + [
            "send"
        ]


def test_a_lock_on_a_resource_with_no_change_to_it_is_left_to_the_ordinary_path(run, monkeypatch):
    def renew_under_lock(case, renew=leases.renew):
        changes.lock(case.run.project_id, "order:1")
        renew(case)

    monkeypatch.setattr(leases, "renew", renew_under_lock)

    assert not is_express(run.post("heartbeat"))


def test_a_sweep_leaves_a_run_that_locks_a_resource_for_a_review_of_its_own(run, clock, monkeypatch):
    def reassess_under_lock(case, reassess=lapses.reassess):
        changes.lock(case.run.project_id, "order:1")
        reassess(case)

    alone = []
    monkeypatch.setattr(lapses, "reassess", reassess_under_lock)
    monkeypatch.setattr(sweep, "reassess_if_due", lambda run_id, **_: alone.append(str(run_id)))

    clock.sweep_after(31)

    assert alone == [run.id]
