import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import urllib3

from tests.client.fixtures import PROJECT
from tests.recipes.conftest import PAGE, Wire, block
from tests.support.server import eventually

pytestmark = pytest.mark.slow

KEY = "sk_test_local"
RECIPE = "Stripe refunds"
# Its own entry point listens on every interface, and saves its data to a fixed path.
LOCALSTRIPE = """
import socket, sys
from aiohttp import web
from localstripe import resources, server
resources.Store.dump_to_disk = lambda self: None
web.run_app(server.app, sock=socket.socket(fileno=int(sys.argv[1])), print=None)
"""


class Stripe:
    def __init__(self, url):
        self.url = url

    def call(self, path, **fields):
        with urllib3.PoolManager(headers={"Authorization": f"Bearer {KEY}"}, timeout=60) as http:
            answer = http.request("POST" if fields else "GET", f"{self.url}/v1/{path}", json=fields or None)
        assert answer.status == 200, answer.data
        return answer.json()

    def charge(self):
        card = {"number": "4242424242424242", "exp_month": 1, "exp_year": 2040, "cvc": "123"}
        customer = self.call("customers", source=self.call("tokens", card=card)["id"])
        return self.call("charges", amount=10_000, currency="usd", customer=customer["id"])["id"]

    def refunds(self, charge):
        """Those of the agent's amount."""
        listed = self.call(f"refunds?charge={charge}&limit=100")["data"]
        return [refund["id"] for refund in listed if refund["amount"] == 4000]


@pytest.fixture(scope="module")
def stripe():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", LOCALSTRIPE, str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            yield Stripe(f"http://127.0.0.1:{listener.getsockname()[1]}")
            process.kill()


@pytest.fixture
def wire(stripe, agent):
    with Wire(stripe.url, agent) as running:
        agent.env |= {"STRIPE_KEY": KEY, "STRIPE_URL": running.url}
        yield running


def test_a_refund_is_found_after_a_kill_even_beyond_the_first_page(agent, stripe, wire):
    charge = stripe.charge()
    agent.follow(RECIPE, f"refund({charge!r}, 4000)")
    wire.kills = "after delivery"
    assert agent.run() == "killed"
    # The list is newest first, by the second, and the lease takes longer than that to end.
    agent.desk.wait_for("interrupted")
    for _ in range(10):
        stripe.call("refunds", charge=charge, amount=1)

    ending = agent.run()

    assert [ending["result"]] == stripe.refunds(charge)
    assert len(wire.sends) == 1
    assert any("starting_after" in path for path in wire.paths)


def test_a_refund_that_never_arrived_is_resent_under_the_same_key(agent, stripe, wire):
    charge = stripe.charge()
    agent.follow(RECIPE, f"refund({charge!r}, 4000)")
    wire.kills = "before delivery"
    assert agent.run() == "killed"

    ending = agent.run()

    assert [ending["result"]] == stripe.refunds(charge)
    key = agent.desk.effect("refund")["idempotency_key"]
    assert [send.headers["Idempotency-Key"] for send in wire.sends] == [key, key]


def test_a_refund_that_stripe_refuses_is_not_in_doubt(agent, wire):
    agent.follow(RECIPE, "refund('ch_unheard_of', 4000)")
    assert agent.run() == {"refused": "InvalidRequestError"}


def test_the_probe_finds_the_refund_while_no_agent_is_alive(server, agent, stripe, wire):
    path = f"{Path(sys.executable).parent}:{agent.env['PATH']}"
    command = f"{block(RECIPE, 'sh').strip()} --project {PROJECT}"
    subprocess.run(command, shell=True, check=True, env=agent.env | server.env | {"PATH": path})
    charge = stripe.charge()
    [(old, new)] = re.findall("replace `(.*?)` with\\s+`(.*?)`", PAGE)
    agent.follow(RECIPE, f"refund({charge!r}, 4000)", {old: new})
    wire.kills = "after delivery"
    assert agent.run() == "killed"

    eventually(lambda: agent.desk.states == {"refund": "applied"})

    assert [agent.run()["result"]] == stripe.refunds(charge)
    assert len(wire.sends) == 1
