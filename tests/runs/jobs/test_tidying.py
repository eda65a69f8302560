from core.db import deleting
from core.http.api.replies import REPLY_LIFE
from core.models import Reply
from runs.checkpoints import retention
from runs.models import Checkpoint


def test_one_sweep_deletes_all_that_is_old_however_many_batches_that_takes(agent, clock, monkeypatch):
    monkeypatch.setattr(deleting, "BATCH_ROWS", 2)
    monkeypatch.setattr(retention, "BATCH_RUNS", 2)
    for number in range(5):
        run = agent.start(f"run-{number}", keep_checkpoints_seconds=60)
        assert run.post("checkpoints", state=number).ok
        assert run.post("complete").ok
        assert agent.post("/changes", {"resource": "old"}, once=str(number)).ok
    clock.wait(REPLY_LIFE.total_seconds())
    assert agent.post("/changes", {"resource": "new"}, once="new").ok
    assert (Reply.objects.count(), Checkpoint.objects.count()) == (6, 5)

    clock.sweep_after(1)

    assert [reply.body.load()["resource"] for reply in Reply.objects.all()] == ["new"]
    assert not Checkpoint.objects.exists()
