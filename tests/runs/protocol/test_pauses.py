"""A pause stops what it covers, loses nothing, and lets its runs go on when it is lifted."""

import base64
from collections import Counter
from uuid import UUID

import pytest
from django.urls import reverse

from core.models import Agent as AgentRow
from core.models import Role
from effects.ledger import Intent
from runs.engine import paused_runs
from runs.models import Run as RunRow
from runs.protocol import intents, leases
from runs.reports import verify_history
from tests.runs.console.visitor import Visitor
from tests.support.api import Agent, Person, Run

DAY = 86400


def pause(operator, **what):
    return operator.post("/pauses", {"note": "The bank is down.", **what}).ok


def lift(operator, made):
    return operator.post(f"/pauses/{made['id']}/lift").ok


def waiting(operator):
    return [each["waiting"] for each in operator.get("/pauses").ok["results"]]


def stopped(agent, key="ticket-1", **policy):
    run = agent.start(key, **policy)
    assert run.intend().code == "run_suspended"
    return run


def test_a_covered_send_suspends_its_run_until_the_pause_is_lifted(agent, operator):
    run = agent.start()
    made = pause(operator, effect="refund")

    refused = run.intend()

    assert (refused.code, refused["pause"]["id"], run.status) == ("run_suspended", made["id"], "suspended")
    assert refused["detail"] == "on-call paused the effect refund of every agent: The bank is down."
    assert run.claim()["pause"]["by"] == run.post("heartbeat")["pause"]["by"] == "on-call"
    assert (run.states, waiting(operator)) == ({}, [1])
    assert verify_history.differences(UUID(run.id)) == []
    assert run.get("/forecast")
    assert run.get("/briefing")

    lift(operator, made)

    assert (run.status, waiting(operator)) == ("ready", [])
    assert run.claim().ok
    assert run.send()
    assert verify_history.differences(UUID(run.id)) == []
    assert [line["message"] for line in operator.get("/audit")["results"]] == [
        "on-call lifted the pause of the effect refund of every agent.",
        "on-call paused the effect refund of every agent: The bank is down.",
    ]


def test_a_pause_leaves_alone_what_it_does_not_name(agent, operator):
    run = agent.start()
    run.send("Refund_card")
    pause(operator, agent="support", effect="refund*")

    assert run.send("email")
    assert run.post("steps", key="a", result=1).ok
    assert run.intend("Refund_card")["action"] == "skip"
    assert Agent("billing").start().send()
    assert Agent("support", "other").start().send()
    assert run.intend("Refund_card", "B2").code == "run_suspended"


def test_a_pause_of_an_effect_covers_an_agent_that_is_made_later(operator):
    pause(operator, effect="refund")

    assert stopped(Agent("new"))


def test_a_request_that_read_its_token_before_the_pause_does_not_send(agent, operator):
    run, stale = agent.start(), AgentRow.objects.get()
    pause(operator, effect="refund")

    with pytest.raises(Exception, match="paused"), leases.leased(stale, UUID(run.id), run.epoch) as txn:
        intents.declare_effect(txn, stale, Intent(name="refund", key=["A1"]))


def test_a_resend_is_paused_too_and_keeps_its_key(agent, operator):
    run = agent.start()
    first = run.send(outcome="unknown", idempotent_seconds=DAY)
    made = pause(operator, effect="refund")

    assert run.intend(resend=True).code == "run_suspended"
    lift(operator, made)
    assert run.claim()["resends"]
    assert run.intend(resend=True)["idempotency_key"] == first["idempotency_key"]


@pytest.mark.parametrize("what", [{"effect": "refund"}, {"agent": "support"}])
def test_a_call_in_flight_ends_before_the_run_is_suspended(agent, operator, what):
    run = agent.start()
    order = run.send("email", outcome=None)
    pause(operator, **what)

    assert run.intend().code == "effect_in_flight"
    assert run.post("steps", key="a", result=1).ok
    run.report(order, "applied")
    assert (run.intend().code, run.states) == ("run_suspended", {"email": "applied"})


@pytest.mark.parametrize(
    ("route", "body", "part"),
    [("steps", {"key": "a", "result": 7}, "steps"), ("checkpoints", {"state": 7}, "state")],
)
def test_a_paused_agent_keeps_the_step_that_it_has_paid_for(agent, operator, route, body, part):
    run = agent.start()
    made = pause(operator, agent="support")

    assert run.post(route, **body).code == "run_suspended"
    lift(operator, made)
    assert run.claim()[part]


def test_a_paused_agents_runs_wait_without_growing_stale_or_raising_a_finding(agent, operator, clock):
    ready, dead = agent.start("ready"), agent.start("dead")
    ready.release()
    made = pause(operator, agent="support")
    claimed = Run(agent, "new").claim(entry="handle", input={"a": 1})
    started = agent.post("/runs", {"key": "queued", "entry": "handle"}).ok
    assert (claimed.code, started["status"], ready.status) == ("run_suspended", "suspended", "suspended")

    for seconds in (31, 5, 5 * DAY):
        clock.sweep_after(seconds)

    assert (waiting(operator), operator.queue(), dead.status) == ([4], [], "suspended")
    lift(operator, made)
    assert len(agent.get("/runs", status="ready", due="true")["results"]) == 4
    assert Run(agent, "new").claim()["input"] == {"a": 1}


def test_meeting_pauses_again_and_again_is_no_crash_loop_and_needs_no_resume(agent, operator):
    run = agent.start(max_resumes=2, auto_resume=False)
    for _ in range(3):
        made = pause(operator, effect="refund")
        assert run.intend().code == "run_suspended"
        lift(operator, made)
        assert run.claim().ok


def test_a_run_waits_for_every_pause_that_covers_it(agent, operator, clock):
    first, second = pause(operator, effect="refund"), pause(operator, agent="support", effect="ref*")
    run = stopped(agent)
    assert waiting(operator) == [1, 1]

    lift(operator, first)
    clock.sweep_after(5)
    assert (run.status, run.claim()["pause"]["id"]) == ("suspended", second["id"])
    lift(operator, second)
    assert run.status == "ready"


def test_an_approval_outlives_a_pause(agent, operator):
    run = agent.start()
    assert run.intend(needs_approval=True).code == "run_held"
    made = pause(operator, effect="refund")
    assert operator.decide(run, "approve").ok
    assert run.claim().ok
    assert run.intend(needs_approval=True).code == "run_suspended"

    lift(operator, made)

    assert run.claim().ok
    assert run.send(needs_approval=True)


def test_a_persons_word_that_two_calls_differ_outlives_a_pause(agent, operator):
    run = agent.start()
    run.send(key="A1")
    assert run.release()
    assert run.claim(replays=True).ok
    assert run.intend(key="B2").code == "run_held"
    assert operator.decide(run, "refuse").ok
    assert operator.decide(run, "resume").ok
    made = pause(operator, agent="support", effect="refund")
    assert run.claim(replays=True).ok
    assert run.intend(key="B2").code == "run_suspended"

    lift(operator, made)

    assert run.claim(replays=True).ok
    assert run.send(key="B2")


def test_a_woken_run_passes_the_gate_and_a_persons_hold_stands(agent, operator):
    made = pause(operator, effect="refund")
    reader, held = agent.start("reader"), stopped(agent)
    reader.read(40, check={"by": "agent"})
    assert reader.intend().code == "run_suspended"
    assert operator.decide(held, "hold").ok

    lift(operator, made)

    assert (reader.claim_answering(value=41).code, held.status) == ("run_held", "held")


def test_runs_go_on_gradually_even_if_the_lift_was_killed(agent, operator, clock, monkeypatch):
    made = pause(operator, agent="support")
    for number in range(25):
        agent.post("/runs", {"key": f"run-{number}", "entry": "handle"})
    with monkeypatch.context() as patch:
        patch.setattr(paused_runs, "review", lambda project_id: None)
        lift(operator, made)

    ready = []
    for _ in range(3):
        clock.sweep_after(1)
        ready.append(Counter(RunRow.objects.values_list("status", flat=True))["ready"])

    assert ready == [10, 20, 25]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "agent"),
        ({"agent": "nobody"}, "agent"),
        ({"agent": "support", "note": " "}, "note"),
        *(({"effect": effect}, "effect") for effect in ("", " ", ",", "^refund$", "re.+", "refund%")),
    ],
)
def test_a_pause_that_could_guard_nothing_is_refused(agent, operator, body, field):
    refused = operator.post("/pauses", {"note": "Why", **body})

    assert refused.status in (400, 422)
    assert field in refused.raw.decode()
    assert waiting(operator) == []


def test_only_the_projects_operators_pause_and_lift(agent, operator):
    made, viewer = pause(operator, effect="refund"), Person("vi", role=Role.VIEWER)

    assert waiting(viewer) == [0]
    assert viewer.post("/pauses", {"effect": "a", "note": "a"}).status == 403
    assert agent.post(f"/pauses/{made['id']}/lift").status == 403
    assert Person("far", "other").post(f"/pauses/{made['id']}/lift").status == 404
    assert lift(operator, made) == lift(operator, made)


def test_an_imported_run_leaves_its_pause_behind(agent, operator):
    pause(operator, effect="refund")
    exported = stopped(agent).get("/export").raw

    Agent("support", "other")
    body = {"file": base64.b64encode(exported).decode(), "agent": "support"}
    arrived = Person("far", "other").post("/imports", body).ok

    assert (arrived["status"], [each["code"] for each in arrived["findings"]]) == ("held", ["unverified"])
    assert verify_history.differences(UUID(arrived["id"])) == []


def test_an_abandoned_run_no_longer_waits(agent, operator):
    made, run = pause(operator, effect="refund"), stopped(agent)

    assert operator.decide(run, "abandon").ok
    assert waiting(operator) == [0]
    lift(operator, made)
    assert run.status == "abandoned"


def test_a_claim_that_wakes_a_run_and_is_then_refused_does_not_strand_it(agent, operator, monkeypatch):
    made, run = pause(operator, effect="refund"), stopped(agent)
    monkeypatch.setattr(paused_runs, "review", lambda project_id: None)
    lift(operator, made)

    assert run.claim(seal_keys=["0123abcd"]).code == "seal_key_needed"
    assert run.status == "ready"


def test_a_mistyped_effect_is_paused_with_a_warning(agent, operator):
    agent.start("a").send()

    def warning(effect):
        return operator.post("/pauses", {"effect": effect, "note": "Down."}).ok["warning"]

    assert warning("ref*") == ""
    assert "Check the spelling" in warning("refnud")
    page = Visitor(operator).get(reverse("new-pause")).press("Pause", effect="refnud", note="Down.")
    assert "Check the spelling" in page.notice
