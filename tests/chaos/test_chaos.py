import copy
from collections import Counter

import pytest

from benchmarks import servers
from benchmarks.chaos import checker, schedule, trial
from benchmarks.chaos.schedule import PAYOUT, VOUCHER, Moment, Target
from benchmarks.chaos.trial import Plan, Sabotage

needs_servers = pytest.mark.skipif(not servers.installed(), reason="needs PostgreSQL and redis-server")
EMAIL = ("email", "0", "0")


def failed(record):
    return {title for title, faults in checker.check(record).items() if faults}


def test_the_full_form_has_two_thousand_effects_and_two_hundred_kills_that_follow_from_its_seed():
    faults = schedule.faults(schedule.FULL, seed=7)

    assert len(schedule.FULL.effects) >= 2000
    assert len(faults) >= 200
    assert {fault.moment for fault in faults} == set(Moment) - {Moment.IN_A_JOB}
    assert faults == schedule.faults(schedule.FULL, seed=7) != schedule.faults(schedule.FULL, seed=8)


@pytest.mark.slow
@needs_servers
def test_nothing_is_repeated_lost_or_stuck_when_every_part_is_killed_and_each_check_can_fail(tmp_path):
    result = trial.run(Plan(schedule.SHORT), tmp_path)

    record = result.record
    assert checker.check(record) == {title: [] for title in checker.CHECKS}
    in_a_job = Counter(fault.target for fault in result.fired if fault.moment is Moment.IN_A_JOB)
    assert Counter(fault.target for fault in result.fired) - in_a_job == schedule.SHORT.kills
    assert (in_a_job.total(), Target.WORKER in in_a_job) == (2, True)
    assert schedule.SHORT.kills.keys() == set(Target)
    assert record.receipts.keys() >= schedule.SHORT.effects
    assert {event["details"]["by"] for event in record.events("paused")} == {"on-call", "The breaker"}
    opened = {event["details"]["code"] for event in record.events("finding_opened")}
    assert opened >= {"limit_reached", "replay_diverged"}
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

    def sent_during(kind, *names):
        def spoil(record, _):
            began, ended = record.noted(kind)[0]["span"]
            middle = (began + ended) / 2
            record.journal += [{"kind": "intent", "name": name, "span": [middle, middle]} for name in names]

        return spoil

    def standing(**pause):
        return lambda record, _: record.pauses.append({"id": "1", **pause})

    def past_the_limit(record, _):
        record.receipts[VOUCHER, "more", "0"] = ["another"] * 3
        record.limit["used"] = float(record.limit["used"]) + 3 * schedule.VOUCHER_CENTS

    def child(record):
        return next(run for run in record.runs.values() if run["parent_id"])

    def decided(record):
        return next(item for item in record.job_items if item["outcome"] == "done")

    def errand(record):
        return next(run for run in record.runs.values() if run["key"] == f"{PAYOUT}-0")

    yield "No duplicate", lambda record, _: record.receipts[EMAIL].append("another")
    yield "No loss", lambda record, _: record.receipts.pop(EMAIL)
    yield "No loss", lambda record, _: record.effects[EMAIL].update(state="not_applied")
    yield "No loss", lambda record, _: errand(record).update(result="another")
    yield "No loss", lambda record, _: record.receipts.pop(schedule.of_children(1)[0])
    yield "No loss", lambda _, run: run["result"].update(receipts=[None] * len(run["result"]["receipts"]))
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
    yield "No stuck run", lambda record, _: child(record).update(status="suspended")
    for spoil in (sent_during("pause", EMAIL), standing(breaker=False)):
        yield "Pauses hold", spoil
    for spoil in (
        lambda record, _: record.noted("outage")[0].update(tripped=False),
        sent_during("outage", (PAYOUT, "one", "0"), (PAYOUT, "other", "0")),
        standing(breaker=True, effect=PAYOUT),
    ):
        yield "The breaker trips, holds and lifts", spoil
    for spoil in (past_the_limit, lambda record, _: record.limit.update(used=0)):
        yield "The limit holds", spoil
    for spoil in (
        lambda record, _: record.job_items.append({"outcome": "pending"}),
        lambda record, _: decided(record).update(outcome="refused"),
        without("resolved"),
    ):
        yield "Jobs finish, and decide once", spoil
    for spoil in (
        lambda record, _: record.runs.update(twin=child(record)),
        lambda record, _: child(record).update(finished_at="2999-01-01T00:00:00Z"),
    ):
        yield "Each child runs once", spoil
    diverged = {"kind": "finding_opened", "details": {"code": "replay_diverged"}}
    for spoil in (without("finding_opened"), lambda _, run: run["events"].append(diverged)):
        yield "Just the unstable replays are held", spoil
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
