"""What the tests of MCP tools share: the frameworks, and a model that calls what it is told to."""

import uuid

import pytest

from tests.client.adapters.world import Call

FRAMEWORKS = ["pydantic-ai", "openai-agents", "langgraph"]


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    pytest.importorskip("fastmcp")
    return request.param


class Death(BaseException):
    """No framework takes it for a tool's error."""


def calling(*replies):
    """Each reply is its tools' names, as in "send" or "send:B2". The model then repeats all that it heard."""

    def call(word):
        name, _, to = word.partition(":")
        # A model that is asked again gives new ids.
        return Call(name, {"to": to or "A1"}, uuid.uuid4().hex)

    def mind(heard):
        made = 0
        for reply in replies:
            if len(heard.results) == made:
                return [call(word) for word in reply.split()]
            made += len(reply.split())
        return " | ".join(map(str, heard.results))

    return mind
