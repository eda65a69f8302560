"""Two nodes as people deploy them: nginx in front, and PgBouncer in transaction mode behind."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from urllib.parse import urlsplit

import psycopg
import pytest
import trustme

import safepoint
from tests.core.server.proxies import free_port, in_manual, nginx, pgbouncer
from tests.core.server.test_nodes import get
from tests.support import template
from tests.support.server import SAFEPOINT, Server, eventually

POSTGRESQL = os.environ.get("SAFEPOINT_TEST_DATABASE_URL")
STATEMENT = "x" * 1_400_000

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (POSTGRESQL and shutil.which("nginx") and shutil.which("pgbouncer")),
        reason="It needs PostgreSQL, nginx and pgbouncer",
    ),
]


@pytest.fixture
def site():
    with closing(Server(SAFEPOINT_SECRET_KEY="0123456789" * 5)) as server:
        yield server


def configure(url, statements):
    """For this database alone, since other tests share the role."""
    with psycopg.connect(url, autocommit=True) as link:
        link.execute(statements.replace("CURRENT_USER", f"CURRENT_USER IN DATABASE {link.info.dbname}"))


def node(site, stack, role, port):
    env = site.env | {"SAFEPOINT_DATA_DIR": str(site.folder / role)}
    process = stack.enter_context(subprocess.Popen([*SAFEPOINT, role, "--port", str(port)], env=env))
    stack.callback(process.terminate)
    return process


def test_a_run_goes_through_nginx_two_nodes_and_pgbouncer(site, tmp_path, monkeypatch):
    direct, authority, sent = site.env["SAFEPOINT_DATABASE_URL"], trustme.CA(), []
    template.fill_postgresql(POSTGRESQL, urlsplit(direct).path[1:], site.env)
    configure(direct, in_manual("sql"))
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    port, *ports = (free_port() for _ in range(3))
    site.url, front = f"https://127.0.0.1:{port}", partial(nginx, tmp_path, authority, port, ports)

    @safepoint.effect(key="month")
    def send_statement(month):
        sent.append(month)
        return STATEMENT

    def bill():
        with safepoint.Client(site.url, token) as client, client.run("billing") as run:
            totals = [run.step(f"total-{number}", lambda: 1) for number in range(8)]
            assert (sum(totals), send_statement("May")) == (8, STATEMENT)

    def draft():
        with safepoint.Client(site.url, token) as client, client.run("drafting") as run:
            run.step("draft", lambda: STATEMENT)

    with pgbouncer(tmp_path, direct) as pooled, ExitStack() as stack:
        site.env |= {"SAFEPOINT_DATABASE_URL": pooled, "SAFEPOINT_URL": site.url, "SAFEPOINT_PROXIES": "1"}
        # `up` brings the task worker.
        _, web = node(site, stack, "up", ports[0]), node(site, stack, "web", ports[1])
        token = site.token(agent="bot")
        for each in ports:
            assert eventually(partial(get, f"http://127.0.0.1:{each}/readyz"), 120).status == 200

        with front(without="client_max_body_size"):
            for work in (bill, draft):
                with pytest.raises(safepoint.Unavailable, match=r"proxy \(nginx.*client_max_body_size"):
                    work()
        with front():
            bill()
            answers = set((tmp_path / "access.log").read_text().splitlines())
            assert answers >= {f"127.0.0.1:{each} 200" for each in ports}
            assert sent == ["May"]

            web.terminate()
            web.wait()
            claim = {"key": "lapsing", "policy": {"lease_seconds": 1}}
            assert site.api(token, "/runs/claim", claim)[0] == 200
            # A list judges no run, so this is the sweep's doing.
            eventually(lambda: site.api(token, "/runs?key=lapsing&status=ready")[1]["results"])
            [done] = site.api(token, "/runs?status=completed")[1]["results"]
            status, exported = site.api(token, f"/runs/{done['id']}/export")
            assert (status, exported["tables"]["effects"][0]["result"]) == (200, f'"{STATEMENT}"')


@pytest.mark.thorough
def test_commands_work_through_pgbouncer_and_leave_no_lock(site, tmp_path):
    direct, backup = site.env["SAFEPOINT_DATABASE_URL"], str(tmp_path / "backup")
    configure(direct, "ALTER ROLE CURRENT_USER SET timezone = 'Asia/Tokyo'")

    def migrate(name):
        site.command("migrate", SAFEPOINT_DATA_DIR=str(site.folder / name))

    with pgbouncer(tmp_path, direct, wipes=False) as site.env["SAFEPOINT_DATABASE_URL"]:
        with ThreadPoolExecutor() as pool:
            list(pool.map(migrate, "ab"))
        with psycopg.connect(direct) as link:
            locks = "SELECT locktype, datname FROM pg_locks JOIN pg_database d ON d.oid = database"
            assert ("advisory", link.info.dbname) not in link.execute(locks).fetchall()
        site.start()
        token = site.token(agent="bot")
        assert site.api(token, "/runs/claim", {"key": "kept"})[0] == 200
        site.command("audit")
        site.command("backup", backup)
        assert "ALTER ROLE CURRENT_USER SET jit = off" in site.output
        site.stop()

    with (
        closing(Server(SAFEPOINT_SECRET_KEY=site.env["SAFEPOINT_SECRET_KEY"])) as other,
        pgbouncer(tmp_path, other.env["SAFEPOINT_DATABASE_URL"]) as other.env["SAFEPOINT_DATABASE_URL"],
    ):
        other.command("migrate")
        with ExitStack() as stack:
            node(other, stack, "web", port := free_port())
            eventually(partial(get, f"http://127.0.0.1:{port}/livez"), 120)
            assert "in use" in other.command("restore", backup, check=False).stderr
        other.command("restore", backup)
        other.start()
        assert [run["key"] for run in other.api(token, "/runs")[1]["results"]] == ["kept"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("mode", "commits", "cause"),
    [("transaction", "off", "SET synchronous_commit = on"), ("statement", "on", "statement pooling mode")],
)
def test_a_pooler_that_cannot_be_used_is_named_at_the_start(site, tmp_path, mode, commits, cause):
    direct = site.env["SAFEPOINT_DATABASE_URL"]
    configure(direct, f"ALTER ROLE CURRENT_USER SET synchronous_commit = {commits}")

    with pgbouncer(tmp_path, direct, mode=mode) as site.env["SAFEPOINT_DATABASE_URL"]:
        refused = site.command("up", "--port", "0", check=False)

    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert cause in refused.stderr
