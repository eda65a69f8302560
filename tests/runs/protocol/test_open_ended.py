"""A run whose work has no end of its own, as when an MCP host is killed after an ordinary session."""

import pytest

from runs.models import Run as RunRow
from runs.policy import DAY_SECONDS


def test_one_that_leaves_nothing_open_asks_nobody_and_is_completed_at_its_limit(agent, operator, clock):
    run = agent.start(open_ended=True)
    run.send()

    for seconds in (30, 302, 2.5 * DAY_SECONDS):
        clock.sweep_after(seconds)
        assert (run.status, operator.queue(), RunRow.objects.get().warned_at) == ("ready", [], None)
    clock.sweep_after(DAY_SECONDS)

    assert (run.status, operator.queue(), run.claim().code) == ("completed", [], "run_completed")


@pytest.mark.parametrize("left", ["in doubt", "to resend", "owed", "held"])
def test_one_that_leaves_something_open_is_reported_and_abandoned(agent, operator, clock, left):
    run = agent.start(open_ended=True)
    resend = {"idempotent_seconds": 10 * DAY_SECONDS} if left == "to resend" else {}
    effect = run.send(outcome="applied" if left == "held" else "unknown", **resend)
    clock.sweep_after(100)
    if left == "held":
        assert operator.decide(run, "hold").ok
    elif left == "owed":
        assert operator.decide(run, "resolve", effect, outcome="not_applied", force=True).ok
        assert operator.decide(run, "resume").ok

    clock.sweep_after(400)
    assert run.codes == [{"in doubt": "effect_unknown", "held": "operator_hold"}.get(left, "unclaimed")]
    clock.sweep_after(3 * DAY_SECONDS)

    assert run.status == "abandoned"
