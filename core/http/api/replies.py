"""Makes a POST that is repeated with the same Idempotency-Key take effect once."""

import hashlib
from collections.abc import Callable
from datetime import timedelta
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from rest_framework.exceptions import APIException

from core.db.deleting import delete_all
from core.db.sql import writes
from core.db.sql.queries import Query
from core.db.transactions import lock_name, write_transaction
from core.errors import Invalid
from core.models import Reply, Token
from core.payloads import Payload
from core.text import digest_of

REPLY_LIFE = timedelta(hours=24)
HEADER_CHARS = 255


class KeyReused(APIException):
    status_code = 422
    default_code = "idempotency_key_reused"
    default_detail = "This Idempotency-Key was used for a different request."


def once(
    token: Token,
    header: str,
    path: str,
    request: bytes,
    act: Callable[[], tuple[Payload, UUID | None]],
    *,
    atomic: bool = True,
) -> Payload:
    """Call `act`, which returns its answer and the run that it is about, unless that was done before.

    The answer commits with the change. Errors are not kept, so a refused request can be tried again.
    Without `atomic`, `act` commits for itself, and must be harmless if two copies overlap.
    """
    reply = draft(token, header, path, request)
    done = None if atomic or _kept(reply.key) else act()
    with write_transaction():
        lock_name(lock_of(reply))
        if kept := _kept.first(reply.key):
            if kept.request_digest != reply.request_digest:
                raise KeyReused
            return kept.body
        reply.body, reply.run_id = done or act()
        writes.insert(reply)
        return reply.body


def draft(token: Token, header: str, path: str, request: bytes) -> Reply:
    if len(header) > HEADER_CHARS:
        raise Invalid("Idempotency-Key", f"Longer than the limit of {HEADER_CHARS} characters.")
    digest = hashlib.sha256(path.encode() + b" " + request).hexdigest()
    return Reply(key=digest_of(token.agent_id, token.membership_id, header), request_digest=digest)


def lock_of(reply: Reply) -> str:
    return f"reply {reply.key}"


@Query
def _kept(key: str) -> QuerySet[Reply]:
    return Reply.objects.filter(key=key)


def forget_old() -> None:
    delete_all(Reply.objects.filter(created_at__lt=timezone.now() - REPLY_LIFE))
