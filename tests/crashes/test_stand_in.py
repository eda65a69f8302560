"""The crash test's stand-in for the world."""

import pytest

from safepoint._crashtest.servers import Target
from safepoint._crashtest.stand_in import StandIn
from tests.client.fixtures import token_of

pytestmark = pytest.mark.slow


def test_it_finds_the_open_wait_behind_a_large_signal(server):
    token = token_of(server, agent="stood-in-for")
    run = server.api(token, "/runs/claim", {"key": "large-signal"})[1]["run"]["id"]
    server.api(token, f"/runs/{run}/signals", {"name": "scan", "value": "x" * 2**22})
    for name, status in [("scan", 200), ("paid", 409)]:
        wait = {"epoch": 1, "kind": "signal", "key": name, "signal": name}
        assert server.api(token, f"/runs/{run}/waits", wait)[0] == status
    assert server.api(token, f"/runs/{run}/waits")[1]["next"]

    with StandIn(Target(server.url, token, None), {"paid": True}, {}) as world:
        world.help_on([run])

    assert server.api(token, f"/runs/{run}")[1]["status"] == "ready"
