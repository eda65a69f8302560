"""Every process of the server gets SIGKILL while an agent is at work."""

import time

import pytest

from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with Server() as own:
        yield own


def test_an_outage_longer_than_the_lease_ends_no_lease_and_sends_nothing(server, shop, provider, desk):
    shop.safeguard, shop.policy = "neither", {"lease_seconds": 4}
    agent = shop.pause_at("after the call")

    server.kill()
    print(file=agent.stdin, flush=True)
    time.sleep(shop.policy["lease_seconds"])
    assert provider.calls("close") == []
    server.start()

    assert shop.ending(agent) == {"result": "refund-A1-1"}
    assert (desk.run["epoch"], len(provider.calls("refund")), provider.count("close")) == (1, 1, 1)


def test_what_was_acknowledged_survives_for_a_worker_that_waits_out_the_outage(server, shop, provider, desk):
    shop.safeguard = "neither"
    shop.kill_at("after the outcome")

    server.kill()
    shop.start_worker()
    server.start()

    desk.wait_for("completed")
    assert (desk.run["result"], len(provider.calls("refund"))) == ("refund-A1-1", 1)
