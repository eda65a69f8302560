from collections.abc import Iterator

import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.db import connection
from django.db.models.signals import post_migrate

from tests.support.server import Server

# Django would write these rows again after every test, and nothing reads them.
post_migrate.disconnect(create_contenttypes)
post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"db", "transactional_db"} & set(item.fixturenames):
            item.add_marker(pytest.mark.database)


@pytest.fixture(scope="session", autouse=True)
def _empty_tables_by_deleting():
    """TRUNCATE makes a new file for every table and index, which takes longer than most tests do."""

    def deletions(style, tables, **_):
        return [f"DELETE FROM {connection.ops.quote_name(table)}" for table in tables]

    with pytest.MonkeyPatch.context() as patch:
        if connection.vendor == "postgresql":
            patch.setattr(connection.ops, "sql_flush", deletions)
        yield


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """One real server for the whole session. A test that stops or kills one makes its own."""
    # It is idle for most of the time, and every tick takes CPU from the tests.
    # Tests share its agents, so one test's lost answers must not pause the next: every send is a trial.
    with Server(SAFEPOINT_SWEEP_SECONDS="2", SAFEPOINT_BREAKER_TRIAL_SECONDS="0.000001") as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    """The client spools outcomes there, and by default it is in the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
