"""What every route shares: who may call it, parsing, idempotency and pages."""

from functools import cache
from typing import Any, ClassVar, Literal
from uuid import UUID

from django.db.models import Expression, QuerySet
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from core import masking
from core.http.api import replies
from core.http.api.fields import Strict
from core.http.api.pages import PageQuery, page_of
from core.http.api.problems import problem
from core.http.api.wire import parse_body, read_body
from core.http.limits import reads
from core.models import Agent, Membership, Role, Token
from core.payloads import Payload


@cache
def shared(serializer: type[Serializer[Any]]) -> Any:
    """Building a serializer's fields costs more than using them, and using them changes nothing."""
    return serializer()


class Route(APIView):
    """A subclass's docstring, `takes` and `gives` become its entry in the OpenAPI document."""

    caller: ClassVar[Role | Literal["agent", "anyone"]]
    takes: ClassVar[type[Strict]] = Strict
    gives: ClassVar[type[Serializer[Any]]]
    metadata_class = None

    @property
    def token(self) -> Token:
        assert isinstance(self.request.auth, Token)
        return self.request.auth

    @property
    def agent(self) -> Agent:
        assert self.token.agent is not None
        return self.token.agent

    @property
    def member(self) -> Membership:
        assert self.token.membership is not None
        return self.token.membership

    @property
    def is_for_viewer(self) -> bool:
        """A viewer cannot reveal masked values in the console, and so gets none here."""
        token = self.request.auth
        owner = token.owner if isinstance(token, Token) else None
        return isinstance(owner, Membership) and not owner.has(Role.OPERATOR)

    def finalize_response(self, request: Request, response: Response, *args: Any, **kwargs: Any) -> Response:
        # Here, so that a new route cannot forget it.
        if isinstance(response, Response) and self.is_for_viewer:
            response.data = masking.answer(response.data)
        return super().finalize_response(request, response, *args, **kwargs)

    def check_permissions(self, request: Request) -> None:
        owner, needed = self.token.owner, self.needed_caller()
        if needed == "agent" and not isinstance(owner, Agent):
            raise PermissionDenied("This route needs an agent's token.")
        if isinstance(needed, Role) and not (isinstance(owner, Membership) and owner.has(needed)):
            raise PermissionDenied(f"This route needs a person's token with the role {needed} or above.")

    def needed_caller(self) -> Role | Literal["agent", "anyone"]:
        return self.caller

    def show_facts(self, facts: dict[str, Any]) -> dict[str, Any]:
        """The facts of a Conflict, as members of its problem document."""
        return facts

    def validated(self, takes: type[Strict], data: Any) -> dict[str, Any]:
        return dict(shared(takes).run_validation(data))


class Unmasked(Route):
    """Its answer is data as it is stored, which cannot be masked. So a person must be an operator."""

    def needed_caller(self) -> Role | Literal["agent"]:
        return "agent" if self.token.agent else Role.OPERATOR


class Action(Route):
    """A POST."""

    run_id: UUID | None = None
    """Set by `act` when the answer holds a run's payloads, so that erasing them reaches a kept reply."""

    spans_runs: ClassVar[bool] = False
    """It commits run by run, because a transaction that held several could deadlock."""

    def act(self, data: dict[str, Any]) -> Any:
        raise NotImplementedError

    def post(self, request: Request, **_: Any) -> Response:
        raw = read_body(request)
        data = self.validated(self.takes, parse_body(raw))

        def answer() -> tuple[Payload, UUID | None]:
            return Payload.of(shared(self.gives).to_representation(self.act(data))), self.run_id

        if header := request.META.get("HTTP_IDEMPOTENCY_KEY"):
            atomic = not self.spans_runs
            return Response(replies.once(self.token, header, request.path, raw, answer, atomic=atomic))
        return Response(answer()[0])


class Trial(Action):
    """A POST that calls the outside world and stores nothing. Keeping its reply would need a transaction."""

    def post(self, request: Request, **_: Any) -> Response:
        data = self.validated(self.takes, parse_body(read_body(request)))
        return Response(self.gives(self.act(data)).data)


class Reading(Route):
    """A GET of one thing."""

    filters: ClassVar[type[Strict]] = Strict

    def read(self, query: dict[str, Any]) -> Any:
        raise NotImplementedError

    def get(self, request: Request, **_: Any) -> Response:
        return Response(self.gives(self.read(self.validated(self.filters, request.query_params))).data)


class Listing(Route):
    """A GET of a page."""

    filters: ClassVar[type[Strict]] = PageQuery
    order: ClassVar[tuple[str, ...]]
    lists: ClassVar[type[Serializer[Any]] | None] = None
    """What a row looks like, where the same route also takes a POST and `gives` is the answer to that."""
    payloads: ClassVar[tuple[str, ...]] = ()
    """The columns that a row is read with, and that may be large."""

    def weight_for(self, query: dict[str, Any]) -> Expression | None:
        return reads.size(self.payloads) if self.payloads else None

    def order_for(self, query: dict[str, Any]) -> tuple[str, ...]:
        return self.order

    def showing(self, page: list[Any]) -> None:
        """Called with the rows that the caller is about to get."""

    def rows(self, query: dict[str, Any]) -> QuerySet[Any]:
        raise NotImplementedError

    def get(self, request: Request, **_: Any) -> Response:
        query = self.validated(self.filters, request.query_params)
        rows, order, weight = self.rows(query), self.order_for(query), self.weight_for(query)
        page, next_url = page_of(request, rows, order, query["limit"], weight)
        self.showing(page)
        return Response({"results": (self.lists or self.gives)(page, many=True).data, "next": next_url})


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return problem(404, "not_found", "No such route. Ids are UUIDs, and routes have no trailing slash.")
