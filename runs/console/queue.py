"""The home page, and taking, assigning and snoozing from it."""

from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from core.errors import Conflict, Invalid, NotFound
from core.models import Role
from core.text import counted
from runs.choices import Status
from runs.console import selection, tool_calls, welcome
from runs.console.access import ConsoleRequest, console_view, way_back
from runs.console.forms import QueueForm, TriageForm
from runs.decisions import bulk_jobs, triage
from runs.finding_codes import BY_URGENCY
from runs.models import Run
from runs.reports import queue

ALSO_LISTED = 5
# Taken, assigned or snoozed in one request.
MOST_SORTED = 2000
_DONE = {"take": "Took", "assign": "Assigned", "snooze": "Snoozed", "wake": "Woke"}


@console_view()
def show(request: ConsoleRequest) -> HttpResponse:
    member, now = request.member, timezone.now()
    number, narrowed = QueueForm.read(request.GET)["page"], selection.filters(request.GET)
    runs = Run.objects.visible_to(member).defer("input", "result", "error").select_related("agent")
    page = queue.page_of(queue.escalations(member, now, **narrowed), number)
    is_filtered = bool(narrowed.get("q") or narrowed.get("code") or {"about", "version"} & narrowed.keys())
    listed = [finding.run_id for group in page.groups for finding in group.rows]
    context = {
        "page": page,
        "arguments": tool_calls.arguments_of(page.tool_calls),
        "number": number,
        "asked": narrowed,
        "is_filtered": is_filtered,
        "counts": queue.counts(member, now),
        "ticked": selection.kept(request),
        "codes": BY_URGENCY,
        "people": triage.assignable(member.project_id),
        "is_new": not page.total and not runs.exists(),
        **welcome.snippets(member.project),
    }
    if narrowed["view"] == "open" and number == 1 and not is_filtered:
        # Neither has a finding, and yet both need a person.
        unfinished = runs.filter(status__in=[Status.RUNNING, Status.INTERRUPTED, Status.READY])
        abandoned = runs.filter(status=Status.ABANDONED, acknowledged_at=None)
        context["expiring"] = unfinished.exclude(warned_at=None).order_by("expires_at")[:ALSO_LISTED]
        context["abandoned"] = abandoned.order_by("-finished_at")[:ALSO_LISTED]
    context["holds"] = queue.hold_sentences(listed)
    return render(request, "queue/page.html", context)


@console_view(Role.OPERATOR, "POST")
def sort_out(request: ConsoleRequest, action: str) -> HttpResponse:
    if action not in _DONE:
        raise Http404
    sent = TriageForm.read(request.POST)
    refusals = []
    try:
        chosen = [sent["only"]] if sent["only"] else selection.findings(request)
        bulk_jobs.require_few(len(chosen), MOST_SORTED)
        for finding_id in chosen:
            try:
                _sort_out(request, action, finding_id, sent["assignee"], sent["seconds"] or 0)
            except (Conflict, NotFound) as refusal:
                refusals.append(str(refusal))
    except Invalid as refusal:
        return selection.refuse(request, str(refusal), 400)
    done = len(chosen) - len(refusals)
    if refusals:
        but = [f"{_DONE[action]} {done} of {len(chosen)}."] if done else []
        return selection.refuse(request, " ".join([*but, *dict.fromkeys(refusals)]), 409)
    messages.success(request, f"{_DONE[action]} {counted(done, 'escalation')}.")
    return redirect(way_back(request))


def _sort_out(request: ConsoleRequest, action: str, finding_id: UUID, assignee: str, seconds: int) -> None:
    if action == "take":
        triage.take(finding_id, request.member)
    elif action == "assign":
        triage.assign(finding_id, request.member, assignee or None)
    else:
        triage.snooze(finding_id, request.member, seconds if action == "snooze" else 0)
