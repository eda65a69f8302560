"""One chaos run, from an empty database to the record that the checker reads."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.chaos import pausing, schedule
from benchmarks.chaos.api import Api
from benchmarks.chaos.balancer import Balancer
from benchmarks.chaos.checker import Json, Record
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.job_kills import JobKills
from benchmarks.chaos.journal import Journal
from benchmarks.chaos.on_call import OnCall
from benchmarks.chaos.outage import Outage
from benchmarks.chaos.provider import Provider
from benchmarks.chaos.schedule import VOUCHER, Fault, Form, Name, Target
from benchmarks.chaos.starts import Starts
from benchmarks.chaos.trigger import Trigger
from benchmarks.servers import PostgreSQL, Redis

# The kills are spread over this much of the work, so that the last one still has something to hit.
_KILLED_SHARE = 0.9
_UNFINISHED = "&".join(f"status={each}" for each in ("running", "suspended", "interrupted", "held", "ready"))


class Sabotage(StrEnum):
    """Each breaks something that the promises assume, to show that a check can fail."""

    DENY = "operator-denies"
    INVENT = "operator-invents"
    ABSENT = "operator-absent"
    ASYNC_COMMIT = "async-commit"
    TAMPER = "tamper"


@dataclass(frozen=True)
class Plan:
    form: Form
    seed: int = 1
    sabotage: Sabotage | None = None
    # How long nothing may happen before the rest is given up as stuck.
    patience_seconds: float = 90


@dataclass(frozen=True)
class Result:
    record: Record
    fired: list[Fault]
    exits: Counter[str]
    seconds: float


def run(plan: Plan, folder: Path) -> Result:
    """The processes' logs and the journal are left in `folder`."""
    with ExitStack() as stack:
        return _Trial(plan, folder, stack).run()


class _Trial:
    def __init__(self, plan: Plan, folder: Path, stack: ExitStack) -> None:
        self._began_at, self._plan = time.monotonic(), plan
        careless = {"synchronous_commit": "off", "wal_writer_delay": "10s"}
        settings = careless if plan.sabotage is Sabotage.ASYNC_COMMIT else {}
        self._database = stack.enter_context(PostgreSQL(**settings))
        self._cluster = cluster = Cluster(folder, self._database, stack.enter_context(Redis()))
        self._journal, self._trigger = Journal(folder / "journal"), Trigger(cluster.kill)
        self._provider = stack.enter_context(Provider(self._trigger, plan.seed))
        self._balancer = stack.enter_context(
            Balancer(cluster.ports, self._trigger, self._journal, folder / "requests.log")
        )
        stack.enter_context(cluster)
        self._api = self._deploy()
        self._started, self._is_over = 0, threading.Event()
        self._job_kills = JobKills(cluster, self._database.url, self._trigger)
        self._outage = Outage(self._api, self._journal, self._provider, self._job_kills, self._is_over)
        self._pauser = pausing.Pauser(self._api, self._journal, self._trigger)

    def run(self) -> Result:
        with self._on_call():
            if self._kill_as_planned():
                self._wait(self._is_all_done)
        self._cluster.await_stores()
        record = self._record()
        return Result(record, self._trigger.fired, self._cluster.exits, time.monotonic() - self._began_at)

    def _deploy(self) -> Api:
        cluster, world = self._cluster, self._provider.url
        cluster.command("migrate")
        agent = cluster.command("token", "create", "--agent=support").stdout.strip()
        cluster.start_servers()
        person = cluster.command("token", "create", "--operator=on-call", "--role=administrator")
        api = Api(self._balancer.url, person.stdout.strip())
        api.post("/probes", name="receipts", url=f"{world}/receipts/{{idempotency_key}}", select="$.data[0]")
        api.post("/probes", name="addresses", url=f"{world}/addresses/{{ticket}}")
        limit = {"effect": VOUCHER, "per": "day", "sum": "cents", "at_most": self._plan.form.limit_cents}
        api.post("/profiles", agent="support", limits=[limit], breaker=self._plan.form.breaker)
        # Or a careless database could lose the set-up too, and no agent would run at all.
        self._execute("CHECKPOINT")
        env = {"SAFEPOINT_TOKEN": agent, "CHAOS_PROVIDER": world, "CHAOS_JOURNAL": str(self._journal.path)}
        cluster.start_agents(self._balancer.url, env)
        return api

    def _kill_as_planned(self) -> bool:
        """Work and kills keep pace with each other, so a slow machine does the same, only later."""
        form = self._plan.form
        faults, effects = schedule.faults(form, self._plan.seed), len(form.effects)
        for number, fault in enumerate(faults, 1):
            share = _KILLED_SHARE * number / (len(faults) + 1)
            self._start_tickets(round(share * form.tickets) + form.lead)
            if not self._wait(partial(self._has_applied, share * effects)):
                return False
            self._fire(fault)
        self._start_tickets(form.tickets)
        return True

    def _fire(self, fault: Fault) -> None:
        hits_database = fault.target in (Target.POSTGRESQL, Target.POSTGRESQL_IMMEDIATE)
        with self._job_kills.database_is_spared if hits_database else nullcontext():
            if fault.moment in pausing.MOMENTS:
                self._pauser.around(fault, self._wait)
            else:
                self._trigger.fire(fault)

    def _start_tickets(self, count: int) -> None:
        while self._started < min(count, self._plan.form.tickets):
            Starts(self._api, self._journal).ticket(self._started)
            self._started += 1

    def _has_applied(self, count: float) -> bool:
        return self._provider.applied >= count

    def _is_all_done(self) -> bool:
        time.sleep(0.3)
        if not self._outage.is_reconciled or any(self._api.each("/runs", _UNFINISHED)):
            return False
        return not any(self._api.each("/escalations"))

    def _wait(self, is_done: Callable[[], bool]) -> bool:
        applied, moved_at = self._provider.applied, time.monotonic()
        while not is_done():
            if self._provider.applied > applied:
                applied, moved_at = self._provider.applied, time.monotonic()
            elif time.monotonic() - moved_at > self._plan.patience_seconds:
                return False
            time.sleep(0.01)
        return True

    @contextmanager
    def _on_call(self) -> Iterator[None]:
        operator = OnCall(self._api, self._journal, self._look)

        def work() -> None:
            while not self._is_over.wait(0.5) and self._plan.sabotage is not Sabotage.ABSENT:
                operator.work_the_queue()

        with ThreadPoolExecutor(2) as pool:
            working = [pool.submit(work), pool.submit(self._outage.run, self._plan.form.breaker)]
            try:
                yield
            finally:
                self._is_over.set()
        for each in working:
            each.result()

    def _look(self, name: Name) -> str | None:
        receipt = next(iter(self._provider.receipts.get(name, ())), None)
        if self._plan.sabotage is Sabotage.INVENT:
            return receipt or "invented"
        return None if self._plan.sabotage is Sabotage.DENY else receipt

    def _record(self) -> Record:
        # First, so that nothing in it is newer than what it is compared with.
        journal = self._journal.read()
        if self._plan.sabotage is Sabotage.TAMPER:
            self._execute("UPDATE runs_run SET seq = seq + 1 WHERE key = '0'")
        with ThreadPoolExecutor(3) as pool:
            auditing = pool.submit(self._cluster.command, "audit", check=False)
            runs = {run["id"]: run for run in pool.map(self._whole, self._api.each("/runs"))}
        audit = auditing.result()
        return Record(
            tickets=self._started,
            receipts=self._provider.receipts,
            journal=journal,
            runs=runs,
            audit_status=audit.returncode,
            audit_output=audit.stdout + audit.stderr,
            server_errors=self._balancer.server_errors,
            pauses=list(self._api.each("/pauses")),
            limit=self._api.get("/limits?agent=support")["results"][0],
            job_items=[
                item for job in self._job_kills.jobs() for item in self._api.each(f"/bulk/{job}/items")
            ],
        )

    def _whole(self, run: Json) -> Json:
        path = f"/runs/{run['id']}"
        parts = {part: list(self._api.each(f"{path}/{part}")) for part in ("effects", "premises", "events")}
        saved = (event["seq"] for event in parts["events"] if event["kind"] == "checkpoint")
        return run | parts | {"states": [self._api.get(f"{path}/state?at={seq}")["state"] for seq in saved]}

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self._database.url, autocommit=True) as connection:
            connection.execute(statement)
