"""One run on which the gate fails is held and shown, and the others go on."""

import logging

import pytest
from django.db import OperationalError, connection

from effects.models import Premise
from runs.engine import assessment
from runs.gate import Ask
from runs.models import Run
from tests.runs.console.visitor import Visitor
from tests.support.api import BY_AGENT

ORDER = {"total": 120}
MARKED = 77


def overwrite(model, column, raw, **where):
    """Past the column's own encoding. Returns what was there."""
    field, row = model._meta.get_field(column), model.objects.filter(**where).values_list("id").get()
    table, row_id = model._meta.db_table, model._meta.pk.get_db_prep_value(row[0], connection)
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {field.column} FROM {table} WHERE id = %s", [row_id])
        [was] = cursor.fetchone()
        cursor.execute(f"UPDATE {table} SET {field.column} = %s WHERE id = %s", [raw, row_id])
    return bytes(was)


def bug(run, monkeypatch):
    real = assessment.judge

    def judge(facts, *rest):
        if facts.policy.max_resumes == MARKED:
            raise KeyError("card 4242")
        return real(facts, *rest)

    monkeypatch.setattr(assessment, "judge", judge)
    return lambda: monkeypatch.setattr(assessment, "judge", real)


def unknown_policy(run, monkeypatch):
    row = Run.objects.filter(id=run.id)
    fields = row.get().policy_fields
    row.update(policy_fields=fields | {"from_the_future": 1})
    return lambda: row.update(policy_fields=fields)


def damaged_premise(run, monkeypatch):
    was = overwrite(Premise, "differences", b"{", run_id=run.id)
    return lambda: overwrite(Premise, "differences", was, run_id=run.id)


@pytest.fixture(params=[bug, unknown_policy, damaged_premise])
def spoil(request, monkeypatch):
    """Takes a run, and returns what mends it."""
    return lambda run: request.param(run, monkeypatch)


@pytest.fixture
def run(agent):
    run = agent.start("spoiled", max_resumes=MARKED)
    run.read(ORDER)
    return run


def test_the_rest_go_on_and_people_are_shown_the_one(agent, operator, clock, run, spoil):
    other = agent.start("other")
    other.read(ORDER)
    spoil(run)
    clock.wait(31)

    assert [check["run_id"] for check in agent.checks()] == [other.id]
    statuses = {each["key"]: each["status"] for each in agent.get("/runs").ok["results"]}
    assert statuses == {"spoiled": "held", "other": "interrupted"}
    [escalation] = operator.queue()
    assert (escalation["run_id"], escalation["code"]) == (run.id, "unjudged")
    assert "4242" not in escalation["message"]
    assert other.claim_answering(value=ORDER).ok
    console = Visitor(operator)
    assert "Cannot be judged" in console.get("/").text("#rows")
    assert "Error in " in console.open(run).text("h1")
    assert "spoiled" in console.get("/runs").text()


def test_it_is_never_let_through(operator, clock, run, spoil):
    spoil(run)
    clock.sweep_after(31)

    assert run.claim().code == run.claim(recheck=True).code == "run_held"
    assert run.intend().code == run.post("complete").code == "lease_lost"
    assert operator.decide(run, "approve").code == "not_approvable"
    assert operator.decide(run, "resume").code == "run_held"
    assert operator.get(f"/runs/{run.id}/forecast").code == "run_held"
    assert run.states == {}


def test_a_live_worker_is_stopped_at_its_next_send_and_its_outcome_still_counts(run, monkeypatch):
    sent = run.send(outcome=None)
    bug(run, monkeypatch)

    assert run.intend("email").code == "run_held"
    assert run.states == {"refund": "unknown"}
    run.report(sent, "applied")

    assert (run.states, run.codes) == ({"refund": "applied"}, ["unjudged"])


def test_a_failure_that_only_a_send_meets_stops_the_send(run, monkeypatch):
    real = assessment.judge
    monkeypatch.setattr(assessment, "judge", lambda *args: 1 / 0 if Ask.SEND in args else real(*args))

    assert run.intend().code == "run_held"
    assert (run.codes, run.states) == (["unjudged"], {})


def test_it_is_tried_less_and_less_often_and_recovers_by_itself(operator, clock, run, spoil, caplog):
    mend = spoil(run)
    with caplog.at_level(logging.ERROR, "runs.engine.unjudged"):
        for _ in range(60):
            clock.sweep_after(10)
    assert 3 <= caplog.text.count("Cannot judge run") <= 6
    assert len(run.events("finding_opened")) == 1

    mend()
    clock.sweep_after(600)

    assert operator.queue() == []
    assert run.claim_answering(value=ORDER).ok
    run.send()
    assert run.post("complete").ok


def test_what_was_in_flight_is_in_doubt_after_it_recovers(clock, run, spoil):
    run.send(outcome=None)
    mend = spoil(run)
    clock.sweep_after(31)
    mend()
    clock.sweep_after(120)

    assert (run.codes, run.states) == (["effect_unknown"], {"refund": "unknown"})


def test_a_policy_that_wants_a_person_still_gets_one(agent, clock, monkeypatch):
    run = agent.start(max_resumes=MARKED, auto_resume=False)
    mend = bug(run, monkeypatch)
    clock.sweep_after(31)
    mend()
    clock.sweep_after(31)

    assert run.codes == ["operator_hold"]


def test_a_sleeping_run_wakes_once_it_can_be_judged(clock, run, spoil):
    assert run.post("waits", kind="sleep", key="nap", seconds=60).code == "run_suspended"
    mend = spoil(run)
    clock.sweep_after(61)
    assert run.codes == ["unjudged"]
    mend()
    clock.sweep_after(31)

    assert run.claim_answering(value=ORDER).ok


def test_its_page_tries_again_extends_and_abandons(operator, clock, run, spoil):
    run.send(summary="Refund 7.00")
    spoil(run)
    clock.wait(31)
    page = Visitor(operator).open(run)
    assert "Approve" not in page.texts("button")
    assert operator.post(f"/escalations/{operator.queue()[0]['id']}/snooze", {"seconds": 60}).ok

    page = page.press("Check again")
    assert "still cannot judge" in page.text("body")
    page = page.press("Extend the limit", reason="A fix is coming.").press("Abandon the run")

    assert (page.status, run.status, operator.queue()) == (200, "abandoned", [])
    assert "Refund 7.00" in page.text("#cleanup")
    assert page.press("Acknowledge").notice.startswith("Acknowledged")


def test_abandoning_it_does_not_hide_an_effect_in_doubt(operator, clock, run, monkeypatch):
    run.send(outcome=None)
    mend = bug(run, monkeypatch)
    clock.sweep_after(31)

    assert operator.decide(run, "abandon").ok
    assert run.codes == ["unjudged"]
    mend()
    clock.sweep_after(120)

    assert run.codes == ["effect_unknown"]


def test_a_page_finds_out_before_the_run_is_due(operator, run, spoil):
    run.release()
    spoil(run)

    assert "cannot judge" in Visitor(operator).open(run).text("h1")
    assert run.codes == ["unjudged"]


def test_an_answer_that_cannot_be_compared_is_not_asked_for_again_and_again(agent, run):
    run.release()
    overwrite(Premise, "baseline", b"{", run_id=run.id)
    [check] = agent.checks()

    agent.answer(check, value=ORDER)

    assert (run.codes, agent.checks()) == (["unjudged"], [])


def test_a_database_outage_holds_nothing(agent, monkeypatch):
    run = agent.start()
    run.send(outcome="unknown", check=BY_AGENT)

    def away(*_):
        raise OperationalError("unable to open database file")

    with monkeypatch.context() as patch:
        patch.setattr(assessment, "load_for_gate", away)
        assert run.post("release").status == 503

    assert (run.status, run.codes) == ("running", [])
