"""Makes a POST that is repeated with the same Idempotency-Key take effect once."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.utils import timezone
from rest_framework.exceptions import APIException

from core.errors import Invalid
from core.models import Reply, Token
from core.payloads import Payload
from core.text import fingerprint
from core.transactions import lock_name, write_transaction

REPLY_LIFE = timedelta(hours=24)
HEADER_CHARS = 255


class KeyReused(APIException):
    status_code = 422
    default_code = "idempotency_key_reused"
    default_detail = "This Idempotency-Key was used for a different request."


def once(
    token: Token,
    header: str,
    request: bytes,
    act: Callable[[], tuple[Payload, UUID | None]],
    *,
    atomic: bool = True,
) -> Payload:
    """Call `act`, which returns its answer and the run that it is about, unless that was done before.

    The answer commits with the change. Errors are not kept, so a refused request can be tried again.
    Without `atomic`, `act` commits for itself, and must be harmless if two copies overlap.
    """
    if len(header) > HEADER_CHARS:
        raise Invalid("Idempotency-Key", f"Longer than the limit of {HEADER_CHARS} characters.")
    key = fingerprint(token.agent_id, token.membership_id, header)
    digest = hashlib.sha256(request).hexdigest()
    done = None if atomic or Reply.objects.filter(key=key).exists() else act()
    with write_transaction():
        lock_name(f"reply {key}")
        reply = Reply.objects.filter(key=key).first()
        if reply is None:
            body, run_id = done or act()
            reply = Reply.objects.create(key=key, request_digest=digest, body=body, run_id=run_id)
        elif reply.request_digest != digest:
            raise KeyReused
        return reply.body


def forget_old() -> None:
    old = Reply.objects.filter(created_at__lt=timezone.now() - REPLY_LIFE)
    if old.exists():
        with write_transaction():
            Reply.objects.filter(key__in=old.values("key")[:5000]).delete()
