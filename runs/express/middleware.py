"""Tries the express path, and otherwise hands the request on untouched."""

import re
import threading
from collections.abc import Callable
from functools import cache
from typing import Any
from uuid import UUID

from cachetools import TTLCache
from django.db import Error, IntegrityError, connection
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from rest_framework.exceptions import APIException
from rest_framework.serializers import Serializer

from core.api import replies
from core.api.auth import token_in
from core.api.wire import parse_body
from core.errors import Refusal
from core.limits.refusals import Limited
from core.models import Agent, Token
from core.payloads import Payload
from core.sql import writes
from core.sql.writes import Detour
from effects.ledger import Report
from runs import leases, outcomes
from runs.api import agents
from runs.case import Case
from runs.express import commits, remembered
from runs.words import Status

# A larger body costs more to read than the ordinary path adds.
BODY_BYTES = 256 * 1024

_ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PATH = re.compile(f"/api/v1/(runs|effects)/({_ID})/([a-z]+)")
View = type[agents.CaseAction | agents.Outcome]
_VIEWS: dict[tuple[str, str], View] = {
    ("runs", "heartbeat"): agents.Heartbeat,
    ("runs", "steps"): agents.Steps,
    ("runs", "checkpoints"): agents.Checkpoints,
    ("runs", "effects"): agents.DeclareEffect,
    ("effects", "outcome"): agents.Outcome,
}

# Only a guess at who is calling: the commit checks the token again.
_tokens: TTLCache[str, Token] = TTLCache(1024, ttl=5)
_tokens_lock = threading.Lock()


def express(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    def respond(request: HttpRequest) -> HttpResponse:
        found = _PATH.fullmatch(request.path) if request.method == "POST" else None
        view = _VIEWS.get((found[1], found[3])) if found else None
        answer = _try(request, view, UUID(found[2])) if found and view else None
        if answer is None:
            return get_response(request)
        return HttpResponse(answer.raw, content_type="application/json")

    return respond


def _try(request: HttpRequest, view: View, id: UUID) -> Payload | None:
    length, header = request.META.get("CONTENT_LENGTH") or "", request.META.get("HTTP_AUTHORIZATION", "")
    if not (str(length).isdecimal() and len(str(length)) < 9 and int(length) <= BODY_BYTES):
        return None
    try:
        return _answer(request, view, id, _token(header))
    except (Detour, Refusal, Limited, APIException, IntegrityError):
        pass
    except (Error, OSError):
        # Most often a connection that died while idle, since the express path does not test it first.
        connection.close()
    return None


def _answer(request: HttpRequest, view: View, id: UUID, token: Token) -> Payload:
    agent = token.agent
    if agent is None:
        raise Detour
    data = _shared(view.takes).run_validation(parse_body(request.body))
    key = request.META.get("HTTP_IDEMPOTENCY_KEY")
    reply = replies.draft(token, key, request.path, request.body) if key else None
    with writes.batched() as batch:
        known = remembered.take(remembered.sender_of(id) if view is agents.Outcome else id)
        run, stamp = known.run, known.run.stamp
        case = Case(run, timezone.now())
        case.rows = known
        if not run.is_visible_to(agent):
            raise Detour
        answer = Payload.of(_shared(view.gives).to_representation(_work(view, case, agent, id, data)))
        if run.status != Status.RUNNING:
            raise Detour
        case.save()
        if reply:
            reply.body, reply.run_id = answer, run.id
            writes.insert(reply)
    commits.commit(batch, stamp=stamp, token=token, now=case.now, reply=reply)
    known.follow(write.row for write in batch)
    remembered.give_back(known)
    return answer


def _work(view: View, case: Case, agent: Agent, id: UUID, data: dict[str, Any]) -> Any:
    if issubclass(view, agents.CaseAction):
        leases.keep(case, data.pop("epoch"))
        return view.work(case, agent, data)
    if data["attempt"] != 1:
        raise Detour
    return outcomes.take_report(case, id, Report(**data))


def _token(header: str) -> Token:
    with _tokens_lock:
        token = _tokens.get(header)
    if token is None:
        token = token_in(header)
        with _tokens_lock:
            _tokens[header] = token
    return token


@cache
def _shared(serializer: type[Serializer[Any]]) -> Serializer[Any]:
    """Building a serializer's fields costs more than using them, and neither use here changes it."""
    return serializer()
