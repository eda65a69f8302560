"""Workers that are slow, frozen or told to stop."""

import os
import signal
import time

import pytest

DONE = {"result": "refund-A1-1"}


def freeze_at(shop, point):
    process = shop.start({point: "SIGSTOP"})
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    return process


def thaw(shop, process):
    process.send_signal(signal.SIGCONT)
    return shop.ending(process)


@pytest.mark.slow
def test_heartbeats_keep_the_lease_through_a_call_that_blocks_for_three_lease_periods(shop, desk):
    shop.is_async = True
    slow = shop.pause_at("after the intent")

    time.sleep(3 * shop.policy["lease_seconds"])

    assert (desk.status, desk.states) == ("running", {"refund": "started"})
    assert (shop.ending(slow), desk.run["epoch"]) == (DONE, 1)


@pytest.mark.slow
@pytest.mark.parametrize("point", ["before the intent", "after the call"])
def test_a_worker_frozen_past_its_lease_can_do_nothing_more_when_it_wakes(shop, provider, desk, point):
    frozen = freeze_at(shop, point)
    successor = shop.pause_at("after the outcome")

    assert thaw(shop, frozen) == {"halted": "LeaseLost"}
    assert provider.calls("close") == []

    assert shop.ending(successor) == DONE
    assert (len(provider.calls("refund")), len(provider.calls("close")), desk.codes) == (1, 1, [])


@pytest.mark.slow
def test_the_late_outcome_of_a_frozen_worker_settles_the_doubt_with_no_person(shop, provider, desk):
    shop.safeguard = "neither"
    frozen = freeze_at(shop, "after the call")
    desk.wait_for("held")

    assert "halted" in thaw(shop, frozen)

    assert shop.run() == DONE
    assert len(provider.calls("refund")) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("safeguard", "refunds", "codes"), [("key", 1, []), ("look-up", 2, ["effect_contradicted"])]
)
def test_a_call_delivered_after_it_was_written_off_is_absorbed_by_a_key_or_else_raised(
    shop, provider, desk, safeguard, refunds, codes
):
    shop.safeguard = safeguard
    frozen = freeze_at(shop, "after the intent")
    assert shop.run() == DONE

    thaw(shop, frozen)

    assert (provider.count("refund"), desk.codes) == (refunds, codes)


@pytest.mark.parametrize(
    "is_async", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["sync", "async"]
)
def test_sigterm_lets_the_call_in_flight_finish_and_then_releases_the_lease(shop, provider, desk, is_async):
    shop.safeguard, shop.is_async, shop.policy = "neither", is_async, {"lease_seconds": 600}

    shop.kill_at("after the intent", "SIGTERM")

    assert desk.status != "running"
    assert desk.effect("refund")["state"] == "applied"
    assert shop.run() == DONE
    assert (provider.count("refund"), provider.count("close")) == (1, 1)


@pytest.mark.slow
def test_sigterm_does_not_wait_for_a_call_that_hangs(shop, desk):
    shop.safeguard, shop.policy = "neither", {"lease_seconds": 600}
    hung = shop.pause_at("after the call")

    hung.terminate()

    assert hung.wait(60) == -signal.SIGTERM
    assert (desk.status, desk.states) == ("held", {"refund": "unknown"})
