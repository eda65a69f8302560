"""How many statements each usual request takes. No count depends on which node served the last one."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.models import Label
from runs.reports import verify_history
from tests.runs.fastpath.test_fast_path import is_express, step
from tests.support.api import Run


@pytest.fixture
def reads(agent):
    """Make a request, and give its answer and how many statements it read with."""
    agent.start("so that the token is known")

    def reads(request):
        with CaptureQueriesContext(connection) as queries:
            answer = request()
        count = sum(query["sql"].startswith("SELECT") for query in queries)
        assert is_express(answer)
        assert connection.vendor != "postgresql" or len(queries) == count + 1
        return answer, count

    return reads


@pytest.mark.parametrize("has_premise", [False, True])
def test_a_whole_run_writes_once_a_request_and_reads_only_this_much(agent, reads, has_premise):
    run, counts = Run(agent, "ticket"), {}

    def post(route, **fields):
        return agent.post(f"/runs/{run.id}/{route}", {"epoch": 1, **fields}, once=route)

    _, counts["claim"] = reads(lambda: run.claim(recheck=True, input=[1], labels={"team": "a", "tier": "b"}))
    if has_premise:
        assert reads(lambda: post("premises", name="order", key="A1", value=1, resource="order:1"))[1] == 3
    _, counts["heartbeat"] = reads(lambda: run.post("heartbeat"))
    _, counts["step"] = reads(lambda: step(run))
    _, counts["checkpoint"] = reads(lambda: post("checkpoints", state=[1]))
    order, counts["intent"] = reads(lambda: post("effects", name="refund", key="A1"))
    _, counts["outcome"] = reads(lambda: run.report(order, "applied", result="r"))
    _, counts["complete"] = reads(lambda: post("complete", result=2))

    judged = (
        {"intent": 3, "outcome": 4, "complete": 5}
        if has_premise
        else {"intent": 1, "outcome": 3, "complete": 3}
    )
    assert counts == {"claim": 2, "heartbeat": 1, "step": 1, "checkpoint": 2, **judged}
    assert {label.text for label in Label.objects.filter(run=run.id)} == {"team=a", "tier=b"}
    assert (run.status, verify_history.differences(run.id)) == ("completed", [])
