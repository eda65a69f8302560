from collections.abc import Iterator

import pytest

from tests.support.server import Server

pytest_plugins: list[str] = []


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    """One real server for the whole session. A test that stops or kills one makes its own."""
    with Server() as running:
        yield running
