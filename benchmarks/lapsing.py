"""A fleet dies at once: how long until every run is judged, and do live agents keep their leases meanwhile?

The fleet's runs are copies of three that were made through the API, so that all leases end at one instant.
The server is a `safepoint up` with its default sweep, and the wait for the next sweep is counted.
"""

import copy
import os
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import django
from django.apps import apps
from django.db import connection
from django.utils import timezone

from benchmarks.footprint import cpu_seconds
from benchmarks.report import table, target
from tests.support.server import Server, eventually

LIVE_AGENTS = 8
LIVE_LEASE_SECONDS = 5
# Of every ten runs, how many have only a lease, how many a premise, and how many an effect in flight too.
FLEETS = {"no premise or open effect": (10, 0, 0), "half with a premise, a tenth in mid-effect": (5, 4, 1)}
_TABLES = ("runs.Run", "runs.Event", "effects.Premise", "effects.Effect", "effects.Attempt")


class Agent:
    def __init__(self, server: Server) -> None:
        self.server, self.token = server, server.token(agent="fleet")

    def claim(self, lease_seconds: float) -> str:
        body = {"key": uuid.uuid4().hex, "policy": {"lease_seconds": lease_seconds}}
        return self.server.api(self.token, "/runs/claim", body)[1]["run"]["id"]

    def post(self, run_id: str, route: str, **body: object) -> bool:
        return self.server.api(self.token, f"/runs/{run_id}/{route}", {"epoch": 1, **body})[0] == 200

    def originals(self) -> list[str]:
        ids = [self.claim(lease_seconds=3600) for _ in range(3)]
        for run_id in ids[1:]:
            assert self.post(run_id, "premises", name="order", key="A1", value={"status": "paid"})
        assert self.post(ids[2], "effects", name="refund", key="A1", check={"by": "agent"})
        return ids

    def stay_alive(self, until: threading.Event) -> tuple[bool, float]:
        """Whether the lease was kept, and the slowest heartbeat."""
        run_id, slowest = self.claim(LIVE_LEASE_SECONDS), 0.0
        while True:
            is_last, began = until.wait(LIVE_LEASE_SECONDS / 3), time.monotonic()
            kept = self.post(run_id, "heartbeat")
            slowest = max(slowest, time.monotonic() - began)
            if is_last or not kept:
                return kept, slowest


def multiply(run_id: str, count: int, label: str) -> None:
    originals = {
        model: list(model.objects.filter(**{"id" if name == "runs.Run" else "run_id": run_id}))
        for name in _TABLES
        for model in [apps.get_model(name)]
    }
    copies: dict[type, list] = {model: [] for model in originals}
    for _ in range(count):
        new_ids: dict[uuid.UUID, uuid.UUID] = {}
        for model, rows in originals.items():
            copies[model] += [_copy(row, new_ids, label) for row in rows]
    for model, rows in copies.items():
        model.objects.bulk_create(rows, batch_size=500)


def _copy(original, new_ids: dict[uuid.UUID, uuid.UUID], label: str):
    row = copy.copy(original)
    for name, value in vars(original).items():
        if isinstance(value, uuid.UUID) and name not in ("project_id", "agent_id"):
            setattr(row, name, new_ids.setdefault(value, uuid.uuid4()))
        elif name == "id":
            row.id = None
    if hasattr(row, "key_digest"):
        # A real fleet's runs are at different points of their histories, which rules out some shortcuts.
        row.key_digest, row.title, row.seq = row.id.hex, label, row.seq + row.id.int % 1000
        row.policy_fields = {"lease_seconds": 1}
    return row


def measure(server: Server, agent: Agent, size: int, label: str) -> list[str]:
    for run_id, tenths in zip(agent.originals(), FLEETS[label], strict=True):
        multiply(run_id, size * tenths // 10, label)
    fleet = apps.get_model("runs.Run").objects.filter(title=label)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    pids, over = [process.pid for process in server.processes()], threading.Event()
    with ThreadPoolExecutor(LIVE_AGENTS) as pool:
        live = [pool.submit(agent.stay_alive, over) for _ in range(LIVE_AGENTS)]
        try:
            ends_at, used = timezone.now() + timedelta(seconds=2), cpu_seconds(pids)
            assert fleet.update(lease_expires_at=ends_at, due_at=ends_at) == size
            unjudged = fleet.filter(due_at__lte=ends_at)
            eventually(lambda: time.sleep(0.2) or not unjudged.exists(), 600)
            seconds, used = (timezone.now() - ends_at).total_seconds(), cpu_seconds(pids) - used
        finally:
            over.set()
    kept, slowest = zip(*(each.result() for each in live), strict=True)
    judged = fleet.filter(status__in=("ready", "interrupted")).count()
    return [
        f"{judged:,}, {label}",
        f"{seconds:.1f} s",
        f"{used:.1f} s",
        f"{sum(kept)} of {LIVE_AGENTS}",
        f"{max(slowest) * 1000:.0f} ms",
        target("30 s, no lease lost", seconds <= 30 and all(kept) and judged == size),
    ]


def main(quick: bool = False) -> None:
    with Server(SAFEPOINT_SWEEP_SECONDS="0.5" if quick else "") as server:
        os.environ.update(server.env, DJANGO_SETTINGS_MODULE="core.settings")
        django.setup()
        agent = Agent(server)
        rows = [measure(server, agent, 100 if quick else 10_000, label) for label in FLEETS]
        connection.close()
    table(
        [
            "Leases that lapse",
            "All judged in",
            "Server CPU",
            "Live leases kept",
            "Slowest heartbeat",
            "Target",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
