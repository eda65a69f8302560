import contextlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.client.fixtures import desk, provider, ticket, token_of
from tests.support.server import SAFEPOINT, clean_env

__all__ = ["desk", "provider", "ticket"]

MODULE = "tests.crashes.shop_agent"
ROOT = Path(__file__).parents[2]


class Shop:
    """Starts the processes of `shop_agent` for one run."""

    def __init__(self, server, provider, ticket):
        self.safeguard = "look-up"
        self.is_async = False
        self.policy = {"lease_seconds": 2}
        self.server = server
        self._provider, self._ticket = provider, ticket
        self._processes = []

    def start(self, faults=None):
        return self._spawn([sys.executable, "-m", MODULE, self._ticket], faults)

    def start_worker(self, faults=None, *options):
        return self._spawn([*SAFEPOINT, "worker", MODULE, "--poll-seconds", "0.1", *options], faults)

    def run(self):
        return self.ending(self.start())

    def kill_at(self, point, signal_name="SIGKILL"):
        assert self.start({point: signal_name}).wait(60) == -signal.Signals[signal_name]

    def pause_at(self, point):
        process = self.start({point: "wait"})
        assert process.stdout.readline() == f"{point}\n"
        return process

    def ending(self, process):
        """Let the process go on, and return what it printed last."""
        output, _ = process.communicate(timeout=90)
        assert process.returncode == 0
        return json.loads(output)

    def close(self):
        for process in self._processes:
            with process:
                process.kill()

    def _spawn(self, command, faults):
        shop = {
            "provider": str(self._provider.path),
            "safeguard": self.safeguard,
            "is_async": self.is_async,
            "policy": self.policy,
            "faults": faults or {},
        }
        env = clean_env() | {
            "SHOP": json.dumps(shop),
            "SAFEPOINT_URL": self.server.url,
            "SAFEPOINT_TOKEN": token_of(self.server, agent="shop"),
        }
        pipe = subprocess.PIPE
        self._processes.append(
            subprocess.Popen(command, cwd=ROOT, env=env, stdin=pipe, stdout=pipe, text=True)
        )
        return self._processes[-1]


@pytest.fixture
def shop(server, provider, ticket, desk):
    with contextlib.closing(Shop(server, provider, ticket)) as shop:
        yield shop
    # Otherwise a later test's worker would take the run, and act on that test's provider.
    if desk.status not in ("completed", "abandoned"):
        desk.decide("abandon")
