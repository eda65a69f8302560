"""Pausing an agent or an effect, a pause's own page, and lifting it."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from core.errors import Invalid, NotFound
from core.models import Agent, Pause, Role
from core.models.access import NAME_CHARS
from runs.api.pauses import NOTE_CHARS
from runs.console import outcomes
from runs.console.access import ConsoleRequest, console_view, way_back
from runs.console.forms import Form, Note
from runs.console.masking import Veil
from runs.decisions import pauses
from runs.reports import pauses as reports

LISTED_RUNS = 50
_FIELDS = ("agent", "effect", "note")


class PauseForm(Form):
    agent = forms.CharField(max_length=NAME_CHARS, required=False, strip=False)
    effect = forms.CharField(max_length=NAME_CHARS, required=False)
    note = Note(NOTE_CHARS)


@console_view(Role.OPERATOR)
def ask(request: ConsoleRequest) -> HttpResponse:
    agents = Agent.objects.filter(project=request.member.project_id).order_by("name")
    context = {
        "agents": agents.values_list("name", flat=True),
        "typed": {name: request.GET.get(name, "") for name in _FIELDS},
        "note_chars": NOTE_CHARS,
    }
    return outcomes.render(request, "pauses/new.html", context | outcomes.shown(request))


@console_view(Role.OPERATOR, "POST")
def place(request: ConsoleRequest) -> HttpResponse:
    try:
        pause = pauses.place(request.member, **PauseForm.read(request.POST))
    except (Invalid, NotFound) as refusal:
        typed = {name: request.POST.get(name, "") for name in _FIELDS}
        return outcomes.refuse(request, reverse("new-pause"), refusal, typed=typed)
    warning = reports.warning(pause)
    said = f"Paused {Veil().whole(pause.subject)}. {Veil().whole(warning)}".strip()
    messages.add_message(request, messages.WARNING if warning else messages.SUCCESS, said)
    return redirect("queue")


@console_view()
def show(request: ConsoleRequest, pause_id: UUID) -> HttpResponse:
    own = Pause.objects.filter(project=request.member.project_id).select_related("agent")
    pause = get_object_or_404(own, id=pause_id)
    runs = reports.waiting_runs(pause).select_related("agent").defer("input", "result", "error")
    context = {"pause": pause, "waiting": reports.waiting([pause])[pause.id], "runs": runs[:LISTED_RUNS]}
    return outcomes.render(request, "pauses/page.html", context)


@console_view(Role.OPERATOR, "POST")
def lift(request: ConsoleRequest, pause_id: UUID) -> HttpResponse:
    pause = pauses.lift(request.member, pause_id)
    subject = Veil().whole(pause.subject)
    if pause.lifted_by == request.member.operator.name:
        said = f"Lifted the pause of {subject}. Its runs go on gradually, unless another pause covers them."
    else:
        said = f"{pause.lifted_by} had already lifted the pause of {subject}."
    messages.success(request, said)
    return redirect(way_back(request))
