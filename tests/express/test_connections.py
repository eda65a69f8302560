"""The express path tests no connection before it uses one, and loses nothing when one has gone bad."""

import pytest
from django.db import connection
from django.utils import timezone

from core.sql import warm
from runs import reconciling
from runs.models import Run, Step
from tests.express.test_express import is_express, step

pytestmark = pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has no warm connection")


@pytest.fixture
def kept(transactional_db, monkeypatch):
    monkeypatch.setattr(warm, "_free", [])
    warm.keep_one()
    [database] = warm._free
    yield database
    database.close()


def end(database, *, by):
    pid = database.connection.info.backend_pid
    by.connection.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda kept: end(kept, by=connection), id="ended"),
        pytest.param(lambda kept: kept.connection.execute("DEALLOCATE ALL"), id="reset by a pooler"),
        pytest.param(
            lambda kept: kept.connection.execute("SET default_transaction_read_only = on"), id="on a standby"
        ),
    ],
)
def test_a_warm_connection_that_has_gone_bad_costs_one_detour(agent, kept, spoil):
    run = agent.start()
    assert all(is_express(step(run, key)) for key in "ab")

    spoil(kept)

    assert [is_express(step(run, key)) for key in "cde"] == [False, True, True]
    assert (Step.objects.count(), reconciling.differences(run.id)) == (5, [])


def test_readers_are_told_though_the_threads_own_connection_has_died(agent, kept):
    run, reader = agent.start(), agent.start("reader")
    reader.read(1, resource="order:1")
    order = run.intend(resource="order:1")
    Run.objects.filter(id=reader.id).update(due_at=Run.objects.get(id=reader.id).expires_at)

    end(connection, by=kept)

    assert is_express(run.report(order, "not_applied"))
    connection.close()
    assert Run.objects.get(id=reader.id).due_at <= timezone.now()
