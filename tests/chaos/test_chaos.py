import copy
from collections import Counter

import pytest

from benchmarks import servers
from benchmarks.chaos import checker, schedule, trial
from benchmarks.chaos.schedule import Moment, Target
from benchmarks.chaos.trial import Plan, Sabotage

needs_servers = pytest.mark.skipif(not servers.installed(), reason="needs PostgreSQL and redis-server")
EMAIL = ("email", "0", "0")


def failed(record):
    return {title for title, faults in checker.check(record).items() if faults}


def test_the_full_form_has_two_thousand_effects_and_two_hundred_kills_that_follow_from_its_seed():
    faults = schedule.faults(schedule.FULL, seed=7)

    assert len(schedule.FULL.effects) >= 2000
    assert len(faults) >= 200
    assert {fault.moment for fault in faults} == set(Moment)
    assert faults == schedule.faults(schedule.FULL, seed=7) != schedule.faults(schedule.FULL, seed=8)


@pytest.mark.slow
@needs_servers
def test_nothing_is_repeated_lost_or_stuck_when_every_part_is_killed_and_each_check_can_fail(tmp_path):
    result = trial.run(Plan(schedule.SHORT), tmp_path)

    record = result.record
    assert checker.check(record) == {title: [] for title in checker.CHECKS}
    assert Counter(fault.target for fault in result.fired) == schedule.SHORT.kills
    assert schedule.SHORT.kills.keys() == set(Target)
    assert record.receipts.keys() == schedule.SHORT.effects
    assert {event["details"]["by"] for event in record.events("effect_checked")} == {"agent", "probe"}
    assert {event["details"]["outcome"] for event in record.events("resolved")} == {"applied", "not_applied"}
    assert any(event["details"]["resend"] for event in record.events("effect_started"))
    for title, spoil in spoilers():
        spoiled = copy.deepcopy(record)
        spoil(spoiled, next(run for run in spoiled.runs.values() if run["key"] == "0"))
        assert title in failed(spoiled), spoil


def spoilers():
    """Each makes one thing wrong in a good record, and names the check that must see it."""

    def without(kind):
        def spoil(record, run):
            for each in record.runs.values():
                each["events"] = [event for event in each["events"] if event["kind"] != kind]

        return spoil

    def never_stored(kind, **facts):
        return lambda record, run: record.journal.append({"kind": kind, "run_id": run["id"], **facts})

    yield "No duplicate", lambda record, _: record.receipts[EMAIL].append("another")
    yield "No loss", lambda record, _: record.receipts.pop(EMAIL)
    yield "No loss", lambda record, _: record.effects[EMAIL].update(state="not_applied")
    for spoil in (
        *map(without, ("effect_started", "effect_outcome", "step")),
        never_stored("decision", note="lost"),
        lambda record, run: record.runs.pop(run["id"]),
        lambda record, _: record.effects[EMAIL].update(result="another"),
        lambda _, run: run["premises"].pop(),
        lambda _, run: run["states"].clear(),
        lambda _, run: run["result"].update(draft="written again"),
        never_stored("completion", epoch=0),
    ):
        yield "No acknowledged write missing", spoil
    yield "No stuck run", lambda _, run: run.update(status="interrupted")
    yield "No stuck run", lambda _, run: run["findings"].append({"code": "effect_unknown"})
    yield "History and tables agree", lambda record, _: setattr(record, "audit_status", 1)
    yield "No 500", lambda record, _: record.server_errors.append("POST /runs/claim")


@pytest.mark.slow
@pytest.mark.thorough
@needs_servers
@pytest.mark.parametrize(
    ("sabotage", "check"),
    [
        (Sabotage.DENY, "No duplicate"),
        (Sabotage.INVENT, "No loss"),
        (Sabotage.ASYNC_COMMIT, "No acknowledged write missing"),
        (Sabotage.ABSENT, "No stuck run"),
        (Sabotage.TAMPER, "History and tables agree"),
    ],
)
def test_a_real_fault_fails_its_check(tmp_path, sabotage, check):
    kills = {Target.POSTGRESQL: 2} if sabotage is Sabotage.ASYNC_COMMIT else {}
    plan = Plan(schedule.Form(8, 8, kills), sabotage=sabotage, patience_seconds=20)

    assert check in failed(trial.run(plan, tmp_path).record)
