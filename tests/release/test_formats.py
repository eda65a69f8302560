"""Values from the first release. If one changes, stored runs repeat effects or cannot be opened."""

import hashlib
import json
from uuid import UUID

import pytest

import safepoint
from core.models import Project
from core.payloads import Payload
from core.text import digest_of
from effects.models import Effect
from safepoint._privacy.seal import Seal
from safepoint._privacy.seal_keys import Keyring
from tests.client.loopback import Loopback
from tests.release.folder import SEAL_KEY
from tests.support.api import Agent

SEALED_STEP = (
    "sealed:893eebf8:YJGmz8ji5gguu1umyfFrNCqdzIGT4qlKiS4wTDwZbpcgFzjW_IxKuTVEtVblWGmmTrgUi5fZeTUfRNIJRA"
)
SPOOLED_NAME = "737ce60fccf9da88-90d5b0a26955772e-2.json"
SPOOLED = (
    '{"effect":"00000000-0000-0000-0000-000000000002","attempt":2,'
    '"report":{"outcome":"unknown","error":"TimeoutError"},"idempotency_key":"0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f0f"}'
)


@pytest.fixture
def seal():
    keys = Keyring(SEAL_KEY)
    return Seal(keys, keys.current, "ticket-1")


def test_an_effect_keeps_its_identity_and_its_idempotency_keys(transactional_db):
    Project.objects.create(id=UUID(int=1), name="default")
    run = Agent("support").start("tické-1")

    refused = run.send("refund", ["A1", "é"], outcome="not_applied")
    sent = run.send("refund", ["A1", "é"])
    repeated = run.send("refund", ["A1", "é"], repeat_of=sent["id"])
    shared = run.send("refund", ["A1"], scope="project")

    assert [order["idempotency_key"] for order in (refused, sent)] == [
        "5e024396-01b3-50d6-8ef6-4a17e3ffd728",
        "91abbffa-9caf-53b0-a9c3-843ec6d97fb9",
    ]
    assert [str(Effect.objects.get(id=order["id"]).identity) for order in (sent, repeated, shared)] == [
        "6496554d-d73e-565c-82c1-877476cbee14",
        "ce93024d-670c-5c70-aaad-96fae91b347d",
        "e857f256-c1f9-5802-b127-ceeb6d466990",
    ]


def test_keys_and_requests_keep_their_digests():
    request = Payload(rb'{"b":[40.0,"\u00e9",null,true],"a":{"$safepoint":"set","value":[2,1]}}')

    assert digest_of("tické-1") == "9187ab3dfeb0d7448860372b14e36416"
    assert digest_of("order", ["A1"]) == "0316a636319fee736eabcf2580147bc9"
    assert request.digest() == "5d77fb1ab88caa9a3f685af5f9dc4e9d"


def test_a_sealed_value_opens_and_is_sealed_alike(seal):
    stored = {"$safepoint": "sealed", "value": SEALED_STEP}

    assert seal.open(stored, "step", "draft") == {"é": [1, None]}
    assert seal.close({"é": [1, None]}, "step", "draft") == stored


def test_sealed_effects_and_premises_keep_the_digests_that_the_server_compares(seal):
    named = {"key": ["A1"], "request": {"cents": 40.0}}
    intent = seal.outgoing(seal.key, "effects", named | {"name": "refund", "changes": ["total"]})
    order = {"name": "order", "watch": ["total"], "value": {"total": 40, "to": "x"}}
    fields = seal.outgoing(seal.key, "premises", named | order)["value"]["fields"]

    assert intent["request"]["digest"] == "019d2f2220a0510cec477827a7a6b3f6"
    assert intent["match"]["digests"] == ["2eacf3eb87fae4bccb2be97045fc0a14"]
    assert intent["changes"] == ["sealed-65841d3b5523dd4d", "sealed-key-65a4d34fa697b9a1fe91", "total"]
    assert {name: field["digest"] for name, field in fields.items()} == {
        "total": "40d7840c202eb224045604e24cb4b6b7",
        "sealed-137824379d448976": "5974ceefbbc2cad7b20d94b34806e5a5",
    }


def test_a_spooled_outcome_is_delivered_before_its_run_is_claimed(tmp_path, monkeypatch):
    def respond(seen):
        if seen.path.endswith("/outcome"):
            return 200, {"name": "refund", "key": ["A1"], "state": "unknown"}
        return 409, {"code": "run_held", "detail": "The run is held."}

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.delenv("SAFEPOINT_SPOOL_DIR", raising=False)
    with Loopback(respond) as server, safepoint.Client(server.url, "token") as client:
        folder = tmp_path / "safepoint" / "spool" / hashlib.sha256(server.url.encode()).hexdigest()[:16]
        folder.mkdir(mode=0o700, parents=True)
        (folder / SPOOLED_NAME).write_text(SPOOLED)
        assert client._api.spool.waiting("ticket-1") == ([folder / SPOOLED_NAME], [])

        with pytest.raises(safepoint.Held), client.run("ticket-1"):
            pass

    delivered = server.seen[0]
    assert delivered.path == "/api/v1/effects/00000000-0000-0000-0000-000000000002/outcome"
    assert delivered.headers["Idempotency-Key"] == "0f" * 16
    assert json.loads(delivered.body) == {"attempt": 2, "outcome": "unknown", "error": "TimeoutError"}
    assert list(folder.iterdir()) == []
