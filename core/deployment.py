"""What a node makes sure of before it joins the others."""

import hmac
import os

from django.conf import settings
from django.db import connection

from core import clock
from core.errors import Refusal
from core.migrating import require_migrated
from core.models.deployment import Deployment
from core.transactions import write_transaction


def join() -> None:
    require_migrated()
    require_same_key()
    clock.require_agreement()
    connection.close()


def require_same_key() -> None:
    """With another key, a node would sign people out and fail to read stored secrets, some of the time."""
    recorded = Deployment.objects.first()
    if recorded is None:
        with write_transaction():
            recorded, _ = Deployment.objects.get_or_create(id=1, defaults={"key_digest": _key_digest()})
    if recorded.key_digest != _key_digest():
        raise Refusal(
            "This database belongs with another secret key: set SAFEPOINT_SECRET_KEY to that one or, if it "
            "is lost, run `safepoint migrate --new-secret-key`."
        )


def adopt_key() -> None:
    with write_transaction():
        Deployment.objects.update_or_create(id=1, defaults={"key_digest": _key_digest()})


def require_shared_broker() -> None:
    """Messages in one node's data folder would reach no other node."""
    if connection.vendor == "postgresql" and not os.environ.get("SAFEPOINT_BROKER_URL"):
        raise Refusal("Separate nodes need a broker that they share: set SAFEPOINT_BROKER_URL.")


def _key_digest() -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), b"safepoint deployment", "sha256").hex()
