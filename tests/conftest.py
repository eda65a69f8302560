from collections.abc import Iterator

import pytest
from django.contrib.contenttypes.management import create_contenttypes
from django.db.models.signals import post_migrate

from tests.support.server import Server

# Django would write these rows again after every test, and nothing reads them.
post_migrate.disconnect(create_contenttypes)
post_migrate.disconnect(dispatch_uid="django.contrib.auth.management.create_permissions")


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """One real server for the whole session. A test that stops or kills one makes its own."""
    with Server() as running:
        yield running
