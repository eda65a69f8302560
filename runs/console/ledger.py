"""The Effects page: what the project's agents have done, across runs. And its export."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import BooleanField, Case, ExpressionWrapper, F, Q, QuerySet, When
from django.db.models.functions import Length
from django.db.models.lookups import LessThanOrEqual
from django.http import HttpResponse, StreamingHttpResponse
from django.shortcuts import render

from core import masking, sealed
from core.accounts import audit
from core.errors import Invalid
from core.http.api import pages
from core.http.api.fields import KEY_CHARS, TEXT_CHARS
from core.models import Agent, Role
from core.payloads import Payload
from effects.choices import EffectState
from runs.console import tool_calls
from runs.console.access import ConsoleRequest, console_view
from runs.console.forms import Form, choice
from runs.console.masking import Veil
from runs.console.paging import PAGE_ROWS
from runs.formats import spreadsheet
from runs.reports import ledger

STATES = {
    EffectState.APPLIED: "Happened",
    EffectState.UNKNOWN: "Unknown",
    EffectState.STARTED: "In flight",
    EffectState.NOT_APPLIED: "Did not happen",
}
COLUMNS = (
    *("created_at", "name", "key", "state", "summary", "resource", "agent", "run_key", "run_id", "id"),
    *("idempotency_key", "attempts", "sent_at", "applied_at", "undone_at", "request", "result", "error"),
)
# A spreadsheet's cell holds 32,767 characters.
CELL_BYTES = 30_000
TOO_LARGE = "(too large)"
_PAYLOADS = ("request", "result")
_TIME = {"invalid": "Give a time such as 2030-01-31 09:00."}


class LedgerForm(Form):
    q = forms.CharField(max_length=KEY_CHARS, required=False)
    name = forms.CharField(max_length=200, required=False)
    state = choice(EffectState.values)
    agent = forms.CharField(max_length=200, required=False)
    resource = forms.CharField(max_length=KEY_CHARS, required=False)
    since = forms.DateTimeField(required=False, error_messages=_TIME)
    until = forms.DateTimeField(required=False, error_messages=_TIME)


@console_view()
def show(request: ConsoleRequest) -> HttpResponse:
    agents = Agent.objects.filter(project=request.member.project_id).order_by("name")
    context: dict[str, Any] = {"states": STATES, "agents": list(agents.values_list("name", flat=True))}
    try:
        context |= _page(request)
    except Invalid as error:
        # On the page itself, so that the other filters need not be typed again.
        return render(request, "effects.html", context | {"mistake": str(error)}, status=400)
    return render(request, "effects.html", context)


def _page(request: ConsoleRequest) -> dict[str, Any]:
    asked, member = ledger.Filters(**LedgerForm.read(request.GET)), request.member
    unseen = pages.past(ledger.filtered(member, asked), ledger.ORDER, request.GET.get("cursor"), request.path)
    found = ledger.described(ledger.searched(unseen, member.project_id, asked.q, PAGE_ROWS + 1))
    # The viewer fetches a value when somebody opens it, so the page costs the same whatever their size.
    has = {f"has_{name}": ExpressionWrapper(~Q(**{name: None}), BooleanField()) for name in _PAYLOADS}
    rows = list(found.defer(*_PAYLOADS).annotate(**has).order_by(*ledger.ORDER)[: PAGE_ROWS + 1])
    effects = rows[:PAGE_ROWS]
    return {
        "asked": asked,
        "is_filtered": asked != ledger.Filters(),
        "effects": effects,
        "arguments": tool_calls.arguments_of([effect.id for effect in effects if effect.mcp_server]),
        "names": sorted({effect.name for effect in effects}),
        "cursor": pages.cursor_at(effects[-1], ledger.ORDER, request.path) if rows[PAGE_ROWS:] else None,
    }


@console_view(Role.VIEWER, "GET")
def export(request: ConsoleRequest) -> StreamingHttpResponse:
    """Always masked, like the audit log's, and so open to a viewer."""
    asked, member = ledger.Filters(**LedgerForm.read(request.GET)), request.member
    rows = _rows(ledger.filtered(member, asked), member.project_id, asked.q)
    # Without the filters: they may name a customer, and an entry is never erased.
    audit.record(member, "export", "exported effects as CSV")
    headers = {"Content-Disposition": 'attachment; filename="effects.csv"'}
    chunks = spreadsheet.chunks(COLUMNS, rows)
    return StreamingHttpResponse(chunks, content_type=spreadsheet.CONTENT_TYPE, headers=headers)


def _rows(effects: QuerySet[Any], project_id: UUID, text: str) -> Iterator[list[spreadsheet.Cell]]:
    effects, veil = ledger.described(effects).defer(*_PAYLOADS), Veil()
    for name in _PAYLOADS:
        small = Case(When(LessThanOrEqual(Length(name), CELL_BYTES), then=F(name)))
        effects = effects.annotate(**{f"small_{name}": small, f"{name}_bytes": Length(name)})
    for batch in ledger.in_batches(effects, project_id, text):
        for e in batch:
            cells = (
                *(e.created_at, e.name, e.key_text, e.state, e.summary, e.resource, e.agent_name, e.run_key),
                *(e.run_id, e.id, e.idempotency_key, e.attempt_count, e.sent_at, e.applied_at, e.undone_at),
            )
            yield [
                *(veil.text(cell, 2 * TEXT_CHARS) if isinstance(cell, str) else cell for cell in cells),
                _json(e.small_request, e.request_bytes),
                _json(e.small_result, e.result_bytes),
                veil.through(e.error, None),
            ]


def _json(payload: Payload | None, size: int | None) -> str:
    if payload is None:
        return TOO_LARGE if size else ""
    return sealed.SHOWN if sealed.holds_sealed(payload) else sealed.hidden(masking.answer(payload).text())
