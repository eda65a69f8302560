"""Every run, and the abandoned ones that wait for cleanup."""

from typing import Any

from django.db.models import Case, Count, OuterRef, QuerySet, Subquery, When
from django.http import HttpResponse
from django.shortcuts import render

from effects.models import Effect
from effects.words import EffectState
from runs import search
from runs.console.access import ConsoleRequest, console_view
from runs.console.forms import PageForm, RunsForm
from runs.console.paging import numbered
from runs.models import Finding, Run
from runs.queue import SEVERITY
from runs.words import Status


@console_view()
def runs(request: ConsoleRequest) -> HttpResponse:
    asked, found = RunsForm.read(request.GET), Run.objects.visible_to(request.member)
    if asked["q"]:
        found = found.filter(search.matching(request.member.project_id, asked["q"]))
    if asked["parent"]:
        found = found.filter(parent=asked["parent"])
    counts = dict(found.values_list("status").annotate(Count("id")))
    if asked["status"]:
        found = found.filter(status=asked["status"])
    rank = Case(*(When(code=code, then=place) for place, code in enumerate(SEVERITY)))
    worst = Finding.objects.filter(run=OuterRef("id"), closed_at=None).order_by(rank, "opened_at", "id")
    rows = found.annotate(
        trouble=Subquery(worst.values("code")[:1]), question=Subquery(worst.values("wait")[:1])
    ).order_by("-created_at", "id")
    context = {
        "asked": asked,
        "total": sum(counts.values()),
        "tabs": [(status, counts.get(status, 0)) for status in Status.values],
    }
    return render(request, "runs/list.html", context | _page(rows, asked["page"]))


@console_view()
def cleanup(request: ConsoleRequest) -> HttpResponse:
    in_place = Effect.objects.filter(run_id=OuterRef("id"), undone_at=None, ticked_at=None).values("run_id")

    def tally(state: EffectState) -> Subquery:
        return Subquery(in_place.filter(state=state).annotate(count=Count("id")).values("count"))

    rows = (
        Run.objects.visible_to(request.member)
        .filter(status=Status.ABANDONED, acknowledged_at=None)
        .annotate(applied=tally(EffectState.APPLIED), unknown=tally(EffectState.UNKNOWN))
        .order_by("-finished_at", "id")
    )
    return render(request, "runs/cleanup.html", _page(rows, PageForm.read(request.GET)["page"]))


def _page(runs: QuerySet[Any], number: int) -> dict[str, Any]:
    return numbered(runs.select_related("agent").defer("input", "result", "error"), number, "runs")
