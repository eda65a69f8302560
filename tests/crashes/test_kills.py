"""A real process gets a real SIGKILL, and another carries on. Counts are the provider's."""

import itertools

import pytest

POINTS = ["before the intent", "after the intent", "after the call", "after the outcome"]
IN_DOUBT = POINTS[1:3]
QUICK = [
    ("after the call", "look-up", "sync"),
    ("after the call", "neither", "async"),
]
CASES = [
    pytest.param(
        point, safeguard, colour, marks=() if (point, safeguard, colour) in QUICK else pytest.mark.slow
    )
    for point, safeguard, colour in itertools.product(
        POINTS, ["look-up", "key", "neither"], ["sync", "async"]
    )
    if colour == "sync" or point == "after the call"
]
DONE = {"result": "refund-A1-1"}


@pytest.mark.parametrize(("point", "safeguard", "colour"), CASES)
def test_the_refund_happens_once_and_a_person_is_needed_only_for_doubt_with_no_safeguard(
    shop, provider, desk, point, safeguard, colour
):
    shop.safeguard, shop.is_async = safeguard, colour == "async"
    shop.kill_at(point)
    had_happened = provider.count("refund")
    assert had_happened == (point in POINTS[2:])

    if safeguard == "neither" and point in IN_DOUBT:
        assert shop.run() == {"halted": "Held"}
        assert (desk.codes, provider.count("refund")) == (["effect_unknown"], had_happened)
        if had_happened:
            desk.resolve_and_resume("refund", "applied", **DONE)
        else:
            desk.resolve_and_resume("refund", "not_applied")

    assert shop.run() == DONE
    assert (provider.count("refund"), provider.count("close")) == (1, 1)
    assert (desk.status, desk.codes) == ("completed", [])


@pytest.mark.slow
@pytest.mark.parametrize("safeguard", ["look-up", "key"])
def test_a_kill_during_the_recovery_from_a_kill_changes_nothing(shop, provider, safeguard):
    shop.safeguard = safeguard
    shop.kill_at("after the intent")
    shop.kill_at("after the call")

    assert shop.run() == DONE
    assert provider.count("refund") == 1


@pytest.mark.parametrize(
    "point", ["after the outcome", pytest.param("after the call", marks=pytest.mark.slow)]
)
def test_an_order_edited_during_the_outage_is_never_overwritten(shop, provider, desk, point):
    shop.kill_at(point)
    provider.edit("A1", address="2 New Street")

    assert shop.run() == {"halted": "Held"}
    assert (desk.codes, provider.count("close")) == (["premise_changed"], 0)

    desk.approve_and_resume(replan=True)
    assert shop.run() == DONE
    assert provider.order("A1").items() >= {"address": "2 New Street", "status": "refunded"}.items()
    assert provider.count("refund") == 1


@pytest.mark.parametrize(
    "limit", ["max_idle_seconds", pytest.param("max_age_seconds", marks=pytest.mark.slow)]
)
def test_a_run_past_its_limit_is_never_resumed(shop, provider, desk, limit):
    shop.policy[limit] = 2
    shop.kill_at("before the intent")

    desk.wait_for("abandoned")

    assert shop.run() == {"halted": "Abandoned"}
    assert provider.calls("refund") == []


@pytest.mark.slow
def test_a_hung_worker_that_still_heartbeats_does_not_keep_its_run_alive(shop, provider, desk):
    shop.policy["max_idle_seconds"] = 3
    hung = shop.pause_at("before the intent")

    desk.wait_for("abandoned")

    assert shop.ending(hung) == {"halted": "Abandoned"}
    assert provider.calls("refund") == []
