"""The secret key is never in a backup, so a stolen one gives away no probe's or channel's credentials."""

from collections.abc import Iterator
from contextlib import suppress

from django.apps import apps

from core import deployment, encryption
from core.errors import Refusal
from core.models import Deployment


def take_over(*, new_key: bool = False) -> None:
    """Bind a copied database to the present key, unless that loses secrets and nobody asked for it."""
    if Deployment.objects.exists():
        with suppress(Refusal):
            deployment.require_same_key()
            return
    try:
        for stored in () if new_key else _stored_secrets():
            encryption.decrypt(stored)
    except encryption.Unreadable:
        raise Refusal(
            "The probes' and channels' secrets were encrypted under another key: set SAFEPOINT_SECRET_KEY "
            "to what the old secret-key file holds or, if it is lost, add --new-secret-key."
        ) from None
    deployment.adopt_key()


def _stored_secrets() -> Iterator[str]:
    for model in apps.get_models():
        for field in model._meta.fields:
            if field.name.startswith("encrypted_"):
                yield from model._default_manager.values_list(field.name, flat=True)
