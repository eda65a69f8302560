"""What the tests of the client share with the tests of crashes."""

import uuid

import pytest

from tests.client.desk import Desk
from tests.client.provider import Provider

PROJECT = "client-tests"
_tokens = {}


def token_of(server, **who):
    """Kept, since making a token starts a process."""
    identity = (server.folder, *who.items())
    if identity not in _tokens:
        _tokens[identity] = server.token(**who, project=PROJECT)
    return _tokens[identity]


@pytest.fixture
def provider(tmp_path):
    return Provider(tmp_path / "provider.jsonl")


@pytest.fixture
def ticket():
    """A run key that no other test has."""
    return f"ticket-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def desk(server, ticket):
    return Desk(server, token_of(server, operator="client-on-call"), ticket)
