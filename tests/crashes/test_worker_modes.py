"""Started runs, waits with no process alive, draining, single passes and hand-overs, with real processes."""

import subprocess
import sys

import pytest

import safepoint
from tests.client.fixtures import token_of
from tests.crashes.conftest import ROOT
from tests.support.server import SAFEPOINT, clean_env

MODULE = "tests.crashes.errands"


class Errands:
    def __init__(self, server, provider, ticket):
        token = token_of(server, agent="errands")
        self.client, self.entry = safepoint.Client(server.url, token), ticket
        own = {"ERRANDS": ticket, "PROVIDER": str(provider.path)}
        self._env = clean_env() | own | {"SAFEPOINT_URL": server.url, "SAFEPOINT_TOKEN": token}
        self.processes = []

    def start(self, key, plan="ship"):
        return self.client.start(self.entry, key, {"plan": plan})

    def worker(self, *options):
        return self._spawn(*SAFEPOINT, "worker", MODULE, "--poll-seconds=0.05", *options)

    def exit_code(self, *options):
        return self.worker(*options).wait(60)

    def script(self, key, plan):
        return self._spawn(sys.executable, "-m", MODULE, key, plan)

    def _spawn(self, *command):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.processes.append(subprocess.Popen(command, cwd=ROOT, env=self._env, text=True, **pipes))
        return self.processes[-1]


@pytest.fixture
def errands(server, provider, ticket):
    made = Errands(server, provider, ticket)
    with made.client:
        yield made
    for process in made.processes:
        with process:
            process.kill()


def stop(worker):
    worker.terminate()
    assert any("Stopping" in line for line in worker.stderr)


def test_a_run_waits_for_a_signal_with_no_process_alive_and_then_finishes(errands, provider, desk, ticket):
    script = errands.script(ticket, "wait")
    assert (script.wait(60), desk.status) == (75, "suspended")
    assert script.stderr.read() == f"Run {ticket!r} is suspended until the signal 'paid'.\n"

    errands.client.send_signal(ticket, "paid", "A1")

    assert errands.exit_code("--once") == 0
    assert (desk.status, provider.count("ship", "A1")) == ("completed", 1)


@pytest.mark.slow
def test_a_run_whose_premise_changed_while_it_waited_is_held_on_waking(errands, provider, desk, ticket):
    errands.start(ticket, "wait")
    assert errands.exit_code("--once") == 0
    provider.edit(ticket, total=1)
    errands.client.send_signal(ticket, "paid", "A1")

    assert errands.exit_code("--once") == 3
    assert (desk.codes, provider.calls("ship")) == (["premise_changed"], [])


def test_arguments_that_do_not_fit_come_before_a_person_with_the_reason(errands, desk, ticket):
    errands.client.start(errands.entry, ticket, {"plans": "ship"}, max_resumes=1)

    assert errands.exit_code("--once") == 1

    [finding] = desk.run["findings"]
    assert desk.status == "held"
    assert "has no parameter 'plans', which is stored. Did you mean 'plan'?" in finding["message"]


@pytest.mark.slow
def test_each_way_of_running_says_held_with_the_same_exit_code(errands, desk, ticket):
    errands.start(ticket, "ask")

    held = [
        errands.exit_code("--once"),
        errands.exit_code("--run", ticket),
        errands.script(ticket, "ask").wait(60),
    ]

    assert held == [3, 3, 3]
    desk.decide("abandon")
    assert [errands.exit_code("--run", key) for key in (ticket, f"{ticket}-none")] == [4, 1]


@pytest.mark.slow
def test_a_single_pass_does_more_runs_than_it_has_room_for_and_tries_each_once(
    errands, provider, desk, ticket
):
    for number in range(3):
        errands.start(f"{ticket}-{number}")
    errands.start(ticket, "fail")

    assert errands.exit_code("--once", "--concurrency=1") == 1

    assert (provider.count("ship"), desk.run["epoch"]) == (3, 1)


def test_a_full_worker_drains_its_run_and_takes_no_other(errands, desk, ticket):
    errands.start(ticket, "block")
    errands.start(f"{ticket}-later")
    worker = errands.worker("--concurrency=1", "--drain-seconds=600")
    assert worker.stdout.readline() == f"{ticket}\n"

    stop(worker)
    worker.communicate("\n", timeout=60)

    assert (worker.returncode, desk.status, desk.of(f"{ticket}-later").run["epoch"]) == (0, "completed", 0)


@pytest.mark.slow
def test_a_second_signal_ends_the_drain_and_releases_the_run(errands, desk, ticket):
    errands.start(ticket, "block")
    worker = errands.worker("--drain-seconds=600")
    worker.stdout.readline()
    stop(worker)

    worker.terminate()

    assert (worker.wait(60), desk.status) == (0, "ready")


def test_a_run_is_handed_over_once_each_time_it_is_ready_and_a_job_finishes_it(errands, desk, ticket):
    run_id = errands.start(ticket)
    worker = errands.worker("--hand-to=enqueue")
    first = worker.stdout.readline().split()
    # Each of these takes another poll, which lists the first run too.
    for later in (f"{ticket}-2", f"{ticket}-3"):
        errands.start(later)
        assert worker.stdout.readline().split()[0] == later

    desk.decide("hold")
    desk.decide("resume")

    second = worker.stdout.readline().split()
    assert first[:2] == second[:2] == [ticket, run_id]
    assert first[2] != second[2]
    assert (errands.exit_code("--run", run_id), desk.status) == (0, "completed")


@pytest.mark.slow
def test_a_run_whose_job_never_came_is_handed_over_again_under_the_same_name(errands, ticket):
    errands.start(ticket)

    worker = errands.worker(f"--hand-to={MODULE}:enqueue", "--hand-again-seconds=0.1")

    assert worker.stdout.readline() == worker.stdout.readline() != ""


@pytest.mark.slow
def test_workers_that_share_a_backlog_claim_each_run_once(errands, provider, desk, ticket):
    keys = [f"{ticket}-{number}" for number in range(6)]
    for key in keys:
        errands.start(key)

    workers = [errands.worker("--once", "--poll-seconds=1") for _ in range(3)]

    assert [worker.wait(90) for worker in workers] == [0, 0, 0]
    assert sorted(row["key"] for row in provider.calls("ship")) == sorted(keys)
    assert {desk.of(key).run["epoch"] for key in keys} == {1}
