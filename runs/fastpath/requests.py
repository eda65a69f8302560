"""Answers a request by the fast path, if it can."""

import logging
import re
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from uuid import UUID
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone
from rest_framework.exceptions import APIException

from core.db.sql import writes
from core.db.sql.writes import Detour
from core.errors import Refusal
from core.http import metrics
from core.http.api import replies
from core.http.api.auth import token_in
from core.http.api.views import shared
from core.http.api.wire import parse_body
from core.http.limits.refusals import Limited
from core.models import Agent, Token
from core.payloads import Payload
from effects.ledger import Report
from runs.api import workers
from runs.choices import Status
from runs.engine.transaction import RunTransaction
from runs.fastpath import commits, reading
from runs.protocol import claims, leases, outcomes, starting

# A larger body costs more to read than the ordinary path adds.
BODY_BYTES = 256 * 1024
_GUESS_SECONDS = 5

_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PATH = re.compile(f"/api/v1/(runs|effects)/(?:({_ID})/)?([a-z]+)")
View = type[workers.FastAction | workers.Outcome | workers.Claim]
# By the path's first and last part, and whether an id lies between them.
_VIEWS: dict[tuple[str, str, bool], View] = {
    ("runs", "claim", False): workers.Claim,
    ("runs", "heartbeat", True): workers.Heartbeat,
    ("runs", "steps", True): workers.Steps,
    ("runs", "checkpoints", True): workers.Checkpoints,
    ("runs", "premises", True): workers.RecordPremise,
    ("runs", "effects", True): workers.DeclareEffect,
    ("effects", "outcome", True): workers.Outcome,
    ("runs", "complete", True): workers.Complete,
}

# As PostgreSQL and SQLite name it.
_DUPLICATE = {"23505", "SQLITE_CONSTRAINT_UNIQUE", "SQLITE_CONSTRAINT_PRIMARYKEY"}

log = logging.getLogger(__name__)


def answer(environ: WSGIEnvironment, read_body: Callable[[], bytes]) -> Payload | None:
    """The body of a 200. With None, the ordinary view is to answer."""
    found = _PATH.fullmatch(environ["PATH_INFO"]) if environ["REQUEST_METHOD"] == "POST" else None
    view = _VIEWS.get((found[1], found[3], bool(found[2]))) if found else None
    length = str(environ.get("CONTENT_LENGTH"))
    if not (found and view and length.isdecimal() and len(length) < 9 and int(length) <= BODY_BYTES):
        return None
    if settings.SECURE_SSL_REDIRECT and environ.get("HTTP_X_FORWARDED_PROTO") != "https":
        return None
    try:
        return _answer(environ, read_body(), view, found[2])
    except commits.Outdated:
        # It may be the agent that is out of date.
        _caller.cache_clear()
        metrics.count_fallback("raced")
    except Detour:
        metrics.count_fallback("detour")
    except (Refusal, Limited, APIException):
        metrics.count_fallback("refused")
    except (Error, OSError) as error:
        _note_failure(error)
    return None


def _note_failure(error: Exception) -> None:
    names = {getattr(error.__cause__, name, None) for name in ("sqlstate", "sqlite_errorname")}
    if names & _DUPLICATE:
        metrics.count_fallback("duplicate")
        return
    # The ordinary view will most likely succeed, so nothing else would show that this path is broken.
    log.error("The fast path failed, and the ordinary one takes the request.", exc_info=error)
    metrics.count_fallback("error")
    # Most often a connection that died while idle, since the fast path does not test it first.
    # If the commit went through unheard, the ordinary view sees what a client's retry would.
    connection.close()


def _answer(environ: WSGIEnvironment, body: bytes, view: View, id: str) -> Payload:
    token, agent = _caller(environ.get("HTTP_AUTHORIZATION", ""), time.monotonic() // _GUESS_SECONDS)
    if agent is None:
        raise Detour
    data = shared(view.takes).run_validation(parse_body(body))
    key = environ.get("HTTP_IDEMPOTENCY_KEY")
    reply = replies.draft(token, key, environ["PATH_INFO"], body) if key else None
    unheld = [replies.lock_of(reply)] if reply else []
    with writes.Batch() as batch:
        if issubclass(view, workers.Claim):
            claim = claims.ClaimRequest(**data)
            unheld.append(starting.lock_of(agent, claim))
            seen, (txn, done) = None, _claim_new(agent, claim)
        else:
            seen, txn, done = _carry_on(view, agent, UUID(id), data, batch)
        if txn.run.status != (Status.COMPLETED if view is workers.Complete else Status.RUNNING):
            raise Detour
        shown = Payload.of(shared(view.gives).to_representation(done))
        txn.save()
        if reply:
            reply.body, reply.run_id = shown, txn.run.id
            writes.insert(reply)
    commits.commit(batch, seen=seen, token=token, agent=agent, now=txn.now, unheld=unheld)
    for work in batch.afterwards:
        work()
    return shown


def _claim_new(agent: Agent, claim: claims.ClaimRequest) -> tuple[RunTransaction, claims.ClaimGrant]:
    if starting.find(agent, claim):
        raise Detour
    txn = starting.draft(agent, claim)
    txn.rows = reading.Unlocked(txn.run)
    return txn, claims.grant(txn, agent, claim)


def _carry_on(
    view: type[workers.FastAction | workers.Outcome],
    agent: Agent,
    id: UUID,
    data: dict[str, Any],
    batch: writes.Batch,
) -> tuple[commits.Seen, RunTransaction, Any]:
    if issubclass(view, workers.FastAction):
        rows = reading.for_gate(id) if view.is_judged else reading.brief(id)
    else:
        rows = reading.of_sender(id, data["attempt"])
    run = rows.run
    if not run.is_visible_to(agent):
        raise Detour
    seen, txn = commits.Seen(run.stamp, run.epoch, run.lease_expires_at), RunTransaction(run, timezone.now())
    run.agent, txn.rows = agent, rows
    if issubclass(view, workers.FastAction):
        leases.keep(txn, data.pop("epoch"))
        done = view.work(txn, agent, data)
    else:
        done = outcomes.take_report(txn, agent, id, Report(**data))
    rows.require_guess_tested(batch)
    return seen, txn, done


@lru_cache(1024)
def _caller(header: str, period: float) -> tuple[Token, Agent | None]:
    """Only a guess at who is calling: the commit checks the token again."""
    token = token_in(header)
    return token, token.agent
