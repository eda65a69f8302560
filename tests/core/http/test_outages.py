"""Storage that refuses to write gives 503, loses nothing, and needs no restart."""

import os
import resource
import shutil
import subprocess
from contextlib import closing, contextmanager
from unittest import mock

import psycopg
import pytest
import urllib3
from django.db import connection

from benchmarks.servers import PostgreSQL, postgresql_programs
from tests.runs.console.visitor import Visitor
from tests.support.server import Server, eventually


@contextmanager
def no_room():
    """SQLite fails at the commit, as on a full disk. PostgreSQL refuses to write, as a standby does."""
    if connection.vendor == "postgresql":
        # New connections too: the server makes one after any error.
        connection.close()
        with mock.patch.dict(os.environ, PGOPTIONS="-c default_transaction_read_only=on"):
            yield
        connection.close()
        return
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_no_write_is_acknowledged_while_none_can_be_made(agent, clock):
    run = agent.start()
    order = run.send(outcome=None)
    clock.wait(1)
    writes = [
        lambda: run.post("heartbeat"),
        lambda: run.post("checkpoints", state=1),
        lambda: agent.post(f"/effects/{order['id']}/outcome", {"attempt": 1, "outcome": "applied"}),
        lambda: run.intend("email"),
        lambda: agent.post("/runs/claim", {"key": "new"}, once="k1"),
    ]

    for write in writes:
        history = run.events()
        with no_room():
            refused = write()
        assert (refused.status, refused.code, refused.headers["Retry-After"]) == (503, "unavailable", "1")
        assert run.events() == history
        assert write().ok


def test_the_console_says_that_it_is_unavailable_and_then_carries_on(agent, operator):
    run, console = agent.start(), Visitor(operator)
    console.client.raise_request_exception = False

    with no_room():
        page = console.post(f"/runs/{run.id}/hold")
    with no_room():
        part = console.post(f"/runs/{run.id}/hold", headers={"HX-Request": "true"})

    assert (page.status, page.response["Retry-After"], part.status, run.status) == (503, "1", 503, "running")
    assert "disk is full" in page.text()
    assert part.html.startswith("The database is unavailable")
    assert (console.post(f"/runs/{run.id}/hold").status, run.status) == (200, "held")


def write_until_refused(server, token, run):
    """Returns the keys of the steps that were acknowledged."""
    for number in range(1000):
        body = {"epoch": 1, "key": str(number), "result": os.urandom(20_000).hex()}
        status, answer = server.api(token, f"/runs/{run}/steps", body)
        if status != 200:
            assert (status, answer["code"]) == (503, "unavailable")
            return [str(earlier) for earlier in range(number)]
    raise AssertionError("The disk never filled.")


def begin(server):
    token = server.token(agent="support")
    return token, server.api(token, "/runs/claim", {"key": "k", "policy": {"lease_seconds": 600}})[1]["run"][
        "id"
    ]


def stored_steps(server, token, run):
    eventually(lambda: server.api(token, f"/runs/{run}/release", {"epoch": 1})[0] != 503)
    return [
        step["key"]
        for step in eventually(lambda: server.api(token, "/runs/claim", {"key": "k"})[1].get("steps"))
    ]


@pytest.fixture
def small_disk(tmp_path):
    def mount(*options):
        return subprocess.run(["mount", *options, tmp_path], capture_output=True).returncode == 0

    if not (shutil.which("mount") and mount("-t", "tmpfs", "-o", "size=4m", "tmpfs")):
        pytest.skip("cannot mount a small filesystem")
    yield tmp_path, lambda change: mount("-o", f"remount,{change}")
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.slow
def test_a_server_on_a_full_disk_keeps_what_it_acknowledged_and_recovers_by_itself(small_disk):
    folder, remount = small_disk
    with closing(
        Server(SAFEPOINT_DATA_DIR=str(folder), SAFEPOINT_DATABASE_URL="", SAFEPOINT_BROKER_URL="")
    ) as server:
        server.start()
        token, run = begin(server)

        acknowledged = write_until_refused(server, token, run)
        # With no inode left, the lock file and the broker's messages cannot be made either.
        (folder / "write.lock").unlink(missing_ok=True)
        room = os.statvfs(folder)
        eventually(lambda: remount(f"nr_inodes={room.f_files - os.statvfs(folder).f_ffree}"))
        assert server.api(token, "/runs/claim", {"key": "x", "input": "x" * 100_000})[0] == 503
        assert remount("size=64m,nr_inodes=10000")

        assert stored_steps(server, token, run) == acknowledged
        short = server.api(token, "/runs/claim", {"key": "short", "policy": {"lease_seconds": 1}})[1]["run"][
            "id"
        ]
        eventually(lambda: server.api(token, f"/runs/{short}")[1]["status"] == "ready")


@pytest.mark.slow
@pytest.mark.skipif(not postgresql_programs(), reason="PostgreSQL is not installed")
def test_a_server_outlives_its_database_stopping_and_coming_back_as_a_standby():
    with PostgreSQL(fsync="off") as database, Server(SAFEPOINT_DATABASE_URL=database.url) as server:
        token, run = begin(server)

        def step(key):
            return server.api(token, f"/runs/{run}/steps", {"epoch": 1, "key": key, "result": 1})[0]

        assert step("before") == 200
        database.crash()
        assert {step("down") for _ in range(5)} == {503}
        with urllib3.PoolManager(retries=False) as http:
            page = http.request("GET", server.url, headers={"Cookie": f"safepoint_session={'a' * 32}"})
        assert (page.status, page.headers["Retry-After"]) == (503, "1")

        (database.folder / "data" / "standby.signal").touch()
        database.start()
        eventually(lambda: server.api(token, "/runs")[0] == 200)
        assert {step("standby") for _ in range(5)} == {503}
        with psycopg.connect(database.url, autocommit=True) as administrator:
            administrator.execute("SELECT pg_promote()")

        assert stored_steps(server, token, run) == ["before"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no such setting")
def test_a_node_whose_database_takes_no_writes_is_not_ready(transactional_db, client):
    connection.cursor().execute("SET default_transaction_read_only = on")

    # The first answer closes the connection.
    assert [client.get("/readyz").status_code for _ in range(2)] == [503, 200]


def test_a_fault_in_the_api_is_a_problem_document_so_that_no_client_blames_a_proxy(
    agent, client, monkeypatch
):
    monkeypatch.setattr("runs.api.run_reads.Runs.rows", lambda *_: 1 / 0)
    client.raise_request_exception = False

    answer = client.get("/api/v1/runs", headers={"Authorization": f"Bearer {agent.token}"})

    assert (answer.status_code, answer.json()["code"]) == (500, "server_error")
