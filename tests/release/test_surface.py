"""Names may be added, and then `python -m tests.release.surface` records them. None may be taken away."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import safepoint
from tests.release import surface
from tests.release.promises import broken, of_openapi
from tests.support.server import clean_env

CLAIM = "POST /api/v1/runs/claim"


def test_the_api_keeps_its_routes_and_fields():
    assert broken(of_openapi(surface.snapshot("openapi")), of_openapi(surface.openapi())) == []


def test_the_client_keeps_its_names_and_parameters():
    assert broken(surface.snapshot("client"), surface.client()) == []


@pytest.mark.slow
def test_the_integrations_keep_their_names_and_parameters():
    for package in ("langgraph", "agents", "pydantic_ai", "mcp"):
        pytest.importorskip(package)

    assert broken(surface.snapshot("integrations"), surface.integrations()) == []


def test_the_commands_keep_their_flags(tmp_path):
    code = "import json, tests.release.surface as surface; print(json.dumps(surface.commands()))"
    env = clean_env() | {"SAFEPOINT_DATA_DIR": str(tmp_path)}

    now = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=Path(__file__).parents[2])

    assert broken(surface.snapshot("commands"), json.loads(now)) == []


def test_a_loss_in_the_api_is_noticed_and_an_addition_is_not():
    document = surface.snapshot("openapi")
    released, schemas = of_openapi(document), document["components"]["schemas"]
    claim = document["paths"]["/api/v1/runs/claim"]["post"]
    takes, gives = (
        schemas[part["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]]
        for part in (claim["requestBody"], claim["responses"]["200"])
    )

    document["paths"]["/api/v1/new"] = {"post": claim}
    takes["properties"]["new"] = {"type": "object", "properties": {"inner": {}}, "required": ["inner"]}
    gives["properties"]["new"] = {"type": "string"}
    gives["required"].append("new")
    assert broken(released, of_openapi(document)) == []

    del document["paths"]["/api/v1/changes"], takes["properties"]["holder"], gives["properties"]["steps"]
    takes["required"] += ["title", "new"]
    gives["properties"]["epoch"] = {"type": "string"}
    assert broken(released, of_openapi(document)) == [
        "POST /api/v1/changes is gone",
        f"{CLAIM} > 200 application/json > epoch > as integer is gone",
        f"{CLAIM} > 200 application/json > steps is gone",
        f"{CLAIM} > body > holder is gone",
        f"{CLAIM} > body > new is now required",
        f"{CLAIM} > body > title is now required",
    ]


def test_a_loss_in_the_client_is_noticed_and_an_addition_is_not(monkeypatch):
    released = surface.client()

    monkeypatch.setattr(safepoint.Run, "checkpoint", lambda self, state, position=None, new=None: None)
    monkeypatch.setattr(safepoint.Run, "new", lambda self, needed: None, raising=False)
    assert broken(released, surface.client()) == []

    monkeypatch.setattr(safepoint.Run, "checkpoint", lambda self, state, position: None)
    monkeypatch.setattr(safepoint.Run, "conversation", lambda self: None)
    monkeypatch.delattr(safepoint.Client, "close")
    assert broken(released, surface.client()) == [
        "safepoint.Client > .close is gone",
        "safepoint.Run > .checkpoint > position= is now required",
        "safepoint.Run > .conversation > turns= is gone",
    ]


def test_a_loss_in_the_commands_is_noticed():
    released = surface.snapshot("commands")
    now = {name: needed for name, needed in released.items() if name != "token > create > --agent"}

    assert broken(released, now | {"up > --port": True, "up > --new": False}) == [
        "token > create > --agent is gone",
        "up > --port is now required",
    ]
