import pytest
from django.db import connection
from django.db.backends.signals import connection_created

from tests.support.api import clock  # noqa: F401


@pytest.fixture
def database(transactional_db):
    """Commits are real, and do not wait for the disk: no power fails here."""

    def hurry(connection, **_):
        off = "PRAGMA synchronous = OFF" if connection.vendor == "sqlite" else "SET synchronous_commit = off"
        connection.connection.execute(off)

    connection.close()
    connection_created.connect(hurry)
    yield
    connection_created.disconnect(hurry)
    connection.close()
