"""`safepoint worker` answers checks, restarts ready runs and carries out undos."""

import signal

import pytest

from tests.support.server import eventually


def abandon_and_undo(shop, desk):
    """Return a view of the run that carries out the undo."""
    shop.kill_at("after the outcome")
    desk.decide("abandon")
    desk.decide("undo", on="refund")
    return desk.of(f"undo:{desk.effect('refund')['id']}")


@pytest.mark.parametrize(
    "is_async", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["sync", "async"]
)
def test_a_worker_looks_up_the_doubt_and_finishes_a_killed_run(shop, provider, desk, is_async):
    shop.is_async = is_async
    shop.kill_at("after the call")

    worker = shop.start_worker()

    desk.wait_for("completed")
    assert (desk.run["result"], len(provider.calls("refund")), provider.count("close")) == (
        "refund-A1-1",
        1,
        1,
    )
    worker.terminate()
    assert worker.wait(30) == 0


@pytest.mark.slow
def test_a_workers_check_holds_a_changed_run_and_a_decision_sets_it_going(shop, provider, desk):
    shop.kill_at("before the intent")
    provider.edit("A1", total=2500)
    shop.start_worker()

    desk.wait_for("held")
    assert (desk.codes, provider.calls("refund")) == (["premise_changed"], [])

    desk.approve_and_resume(replan=True)
    desk.wait_for("completed")
    assert [row["details"] for row in provider.done("refund")] == [{"cents": 2500}]


@pytest.mark.slow
def test_of_several_workers_one_takes_the_run(shop, provider, desk):
    shop.kill_at("after the intent")

    for _ in range(3):
        shop.start_worker()

    desk.wait_for("completed")
    assert (desk.run["epoch"], len(provider.calls("refund")), len(provider.calls("close"))) == (2, 1, 1)


@pytest.mark.slow
def test_a_worker_releases_a_run_that_outlasts_the_drain(shop, desk):
    shop.policy = {"lease_seconds": 600}
    shop.kill_at("before the intent", "SIGTERM")
    worker = shop.start_worker({"after the outcome": "wait"}, "--drain-seconds=0.1")
    assert worker.stdout.readline() == "after the outcome\n"

    worker.terminate()

    assert worker.wait(30) == 0
    assert desk.status in ("interrupted", "ready")


def test_a_worker_undoes_an_effect_on_an_operators_word(shop, provider, desk):
    undo = abandon_and_undo(shop, desk)

    shop.start_worker()

    undo.wait_for("completed")
    assert [(row["key"], row["details"]) for row in provider.done("reversal")] == [
        ("A1", {"of": "refund-A1-1"})
    ]
    assert provider.done("reversal")[0]["marker"] != provider.done("refund")[0]["marker"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("point", "safeguard", "is_async"),
    [
        ("before the undo", "look-up", False),
        ("after the undo", "look-up", True),
        ("after the undo", "key", False),
        ("after the undo", "neither", False),
    ],
)
def test_an_undo_happens_once_though_its_worker_is_killed(shop, provider, desk, point, safeguard, is_async):
    shop.safeguard, shop.is_async = safeguard, is_async
    undo = abandon_and_undo(shop, desk)
    assert shop.start_worker({point: "SIGKILL"}).wait(60) == -signal.SIGKILL

    shop.start_worker()

    if safeguard == "neither":
        eventually(lambda: undo.codes == ["effect_unknown"])
        undo.resolve_and_resume("refund.undo", "applied")
    undo.wait_for("completed")
    assert provider.count("reversal") == 1
