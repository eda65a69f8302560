"""What a server or a node makes sure of before it uses the database."""

import hmac
import logging
import os
from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import connection

from core import encryption
from core.db import clock, sessions
from core.db.migrating import require_migrated
from core.db.transactions import write_transaction
from core.errors import Refusal
from core.models.deployment import Deployment

_NAMED = 5

log = logging.getLogger(__name__)


def join() -> None:
    require_migrated()
    require_same_key()
    clock.require_agreement()
    warn_of_losses()
    connection.close()


def require_same_key(*, alone: bool = False) -> None:
    """With another key, probes and alerts would stop, and nodes would sign each other's people out.

    A server that is `alone` has no nodes to agree with, so it takes any key that loses nothing.
    """
    if locked := locked_out():
        raise _other_key(f", which encrypts the secrets of {locked}")
    recorded = Deployment.objects.first()
    if recorded is None:
        with write_transaction():
            recorded, _ = Deployment.objects.get_or_create(id=1, defaults={"key_digest": _key_digest()})
    if recorded.key_digest != _key_digest():
        if not alone:
            raise _other_key()
        adopt_key()


def locked_out() -> str:
    """Names those whose secrets this key cannot open, unless a person has given those secrets up."""
    return _named([row for row, _, stored in _unreadable() if not stored.startswith(encryption.GIVEN_UP)])


def adopt_key() -> None:
    """Give up the secrets that this key cannot open."""
    with write_transaction():
        Deployment.objects.update_or_create(id=1, defaults={"key_digest": _key_digest()})
        for row, column, stored in list(_unreadable()):
            unchanged = type(row).objects.filter(pk=row.pk, **{column: stored})
            unchanged.update(**{column: encryption.GIVEN_UP + stored.removeprefix(encryption.GIVEN_UP)})


def lost_secrets() -> str:
    """What a person must do about the secrets that were given up, if any are left."""
    lost = _named([row for row, _, _ in _unreadable()])
    return lost and f"The secrets of {lost} were lost with an earlier secret key. Enter them again."


def warn_of_losses() -> None:
    if lost := lost_secrets():
        log.warning("%s", lost)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT current_setting('fsync'), current_setting('jit')")
            fsync, jit = cursor.fetchone()
        if fsync == "off":
            log.warning("PostgreSQL has fsync off, so a power cut can make it forget effects.")
        if jit == "on":
            log.warning(
                "PostgreSQL's JIT slows searches of large tables. %s", sessions.how_to_set("jit = off")
            )


def require_shared_broker() -> None:
    """Messages in one node's data folder would reach no other node."""
    if connection.vendor == "postgresql" and not os.environ.get("SAFEPOINT_BROKER_URL"):
        raise Refusal("Separate nodes need a broker that they share: set SAFEPOINT_BROKER_URL.")


def _other_key(which: str = "") -> Refusal:
    return Refusal(
        f"This database belongs with another secret key{which}: set SAFEPOINT_SECRET_KEY to that one, or "
        f"put it in {settings.DATA_DIR / 'secret-key'} and leave the variable unset. If it is lost, run "
        "`safepoint migrate --new-secret-key`."
    )


def _unreadable() -> Iterator[tuple[Any, str, str]]:
    """Each row with a secret that this key cannot open, the column, and what the column holds."""
    for model in apps.get_models():
        for column in (field.name for field in model._meta.fields if field.name.startswith("encrypted_")):
            for row in model._default_manager.order_by("name"):
                try:
                    encryption.decrypt(getattr(row, column))
                except encryption.Unreadable:
                    yield row, column, getattr(row, column)


def _named(rows: list[Any]) -> str:
    names = [f"the {row._meta.verbose_name} {row.name} (project {row.project.name})" for row in rows[:_NAMED]]
    return ", ".join(names) + (f" and {len(rows) - _NAMED} more" if len(rows) > _NAMED else "")


def _key_digest() -> str:
    return hmac.digest(settings.SECRET_KEY.encode(), b"safepoint deployment", "sha256").hex()
