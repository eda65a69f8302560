"""Reconciling: upload a provider's export, confirm the proposed terms, read the preview, and apply it."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any
from uuid import UUID
from zoneinfo import available_timezones

from django import forms
from django.contrib import messages
from django.db.models import Count, Max, Min
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlencode

from core import masking
from core.errors import Conflict, Invalid
from core.http.api.fields import KEY_CHARS
from core.models import Role
from core.payloads import Payload
from core.text import printable
from effects.choices import EffectState
from effects.models import Attempt
from runs.console import outcomes
from runs.console.access import ConsoleRequest, console_view
from runs.console.forms import Form, Note, PageForm
from runs.console.paging import PAGE_ROWS
from runs.models import Upload
from runs.reconciling import applying, files, previews, proposals, record, uploads
from runs.reconciling.matching import Terms
from runs.reconciling.previews import Line, Preview

_RESULT_CHARS = 300
_FIELD = "field-"


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(zone for zone in available_timezones() if "/" in zone)]


class EffectForm(Form):
    effect = forms.CharField(max_length=200, strip=False)


class ZoneForm(Form):
    zone = forms.ChoiceField(choices=lambda: [(zone, zone) for zone in _zones()])


class Statuses(forms.CharField):
    def clean(self, value: Any) -> list[str]:
        return [status.strip() for status in super().clean(value).split(",") if status.strip()]


class TermsForm(Form):
    column = forms.CharField(max_length=KEY_CHARS)
    by = forms.CharField(max_length=KEY_CHARS, strip=False)
    covers_from = forms.DateTimeField(required=False)
    covers_to = forms.DateTimeField(required=False)
    row_count = forms.IntegerField(min_value=0, required=False)
    status_column = forms.CharField(max_length=KEY_CHARS, required=False)
    applied_statuses = Statuses(max_length=KEY_CHARS, required=False)
    excluded_statuses = Statuses(max_length=KEY_CHARS, required=False)
    result_column = forms.CharField(max_length=KEY_CHARS, required=False)
    encoding = forms.CharField(max_length=40, required=False)


class ApplyForm(Form):
    evidence = forms.CharField(max_length=200, required=False)
    resume = forms.BooleanField(required=False)
    note = Note()


@console_view(Role.OPERATOR)
def start(request: ConsoleRequest) -> HttpResponse:
    context = _doubts(request, EffectForm.read(request.GET)["effect"]) | outcomes.shown(request)
    limits = {"limit_mib": files.FILE_BYTES // 2**20, "limit_rows": f"{files.MOST_ROWS:,}"}
    return outcomes.render(request, "reconciling/upload.html", context | limits)


@console_view(Role.OPERATOR, "POST")
def upload(request: ConsoleRequest) -> HttpResponse:
    effect = EffectForm.read(request.POST)["effect"]
    try:
        if not (chosen := request.FILES.getlist("file")):
            raise Invalid("file", "Choose a file.")
        raw = chosen[0].read(files.FILE_BYTES + 1)
        proposal = proposals.propose(request.member.project_id, effect, previews.table_of(raw))
    except Invalid as refusal:
        back = outcomes.refuse(request, reverse("reconcile"), refusal)["Location"]
        return outcomes.Refused(back.replace("?", f"?{urlencode({'effect': effect})}&", 1))
    draft = asdict(proposal)
    terms = draft.pop("terms")
    typed = {
        name: ", ".join(value) if isinstance(value, list) else value or "" for name, value in terms.items()
    }
    typed |= {_FIELD + name: column for name, column in terms["result_fields"].items()}
    draft |= {"typed": typed | {"zone": "UTC"}, "proposed": [terms["column"], terms["by"]]}
    return redirect(
        _address("reconcile-terms", uploads.keep(request.member, effect, chosen[0].name or "", raw, draft))
    )


@console_view(Role.OPERATOR, "GET", "POST")
def terms(request: ConsoleRequest, upload_id: UUID) -> HttpResponse:
    kept = uploads.find(upload_id, request.member)
    if kept.bulk_id:
        return _to_results(request, kept.bulk_id)
    if request.method == "GET":
        typed = kept.draft["typed"]
        fields = [(name, _FIELD + name, typed.get(_FIELD + name, "")) for name in kept.draft["fields"]]
        context = _about(kept) | _doubts(request, kept.effect_name) | outcomes.shown(request)
        return outcomes.render(
            request, "reconciling/terms.html", context | {"zones": _zones(), "fields": fields}
        )
    names = [*TermsForm.base_fields, "zone", *(_FIELD + name for name in kept.draft["fields"])]
    uploads.note(
        kept, typed={name: request.POST.get(name, "")[: KEY_CHARS + 1] for name in names}, preview=None
    )
    try:
        uploads.note(kept, preview=_shown(_preview(request, kept)))
    except Invalid as refusal:
        return outcomes.refuse(request, request.path, refusal)
    # Back can show this form again with the same token, and its next press must make a new preview.
    return outcomes.Refused(_address("reconcile-preview", kept))


@console_view(Role.OPERATOR)
def preview(request: ConsoleRequest, upload_id: UUID) -> HttpResponse:
    kept = uploads.find(upload_id, request.member)
    if kept.bulk_id:
        return _to_results(request, kept.bulk_id)
    if not (found := kept.draft.get("preview")):
        return redirect(_address("reconcile-terms", kept))
    number = PageForm.read(request.GET)["page"]
    end = number * PAGE_ROWS
    page = {
        "lines": found["lines"][end - PAGE_ROWS : end],
        "number": number,
        "has_more": end < len(found["lines"]),
    }
    return outcomes.render(request, "reconciling/preview.html", _about(kept) | page | outcomes.shown(request))


@console_view(Role.OPERATOR, "POST")
def apply(request: ConsoleRequest, upload_id: UUID) -> HttpResponse:
    kept = uploads.find(upload_id, request.member)
    if kept.bulk_id:
        return _to_results(request, kept.bulk_id)
    sent = ApplyForm.read(request.POST)
    found = _preview(request, kept)
    try:
        job = applying.apply(request.member, found, file_name=kept.file_name, **sent)
    except Conflict as conflict:
        uploads.note(kept, preview=_shown(found), note=sent["note"])
        again = Conflict(conflict.code, f"{conflict} This is the new preview.")
        return outcomes.refuse(request, reverse("reconcile-preview", args=[kept.id]), again)
    uploads.close(kept, job.id if job else None)
    if job is None:
        messages.success(request, "There was nothing new to decide. The file is deleted.")
        return redirect("queue")
    return _to_results(request, job.id)


@console_view(Role.OPERATOR, "POST")
def discard(request: ConsoleRequest, upload_id: UUID) -> HttpResponse:
    uploads.close(uploads.find(upload_id, request.member))
    messages.success(request, "The file is deleted.")
    return redirect("queue")


def _preview(request: ConsoleRequest, kept: Upload) -> Preview:
    typed = kept.draft["typed"]
    with timezone.override(ZoneForm.read(typed)["zone"]):
        chosen = TermsForm.read(typed)
    if not chosen["status_column"]:
        chosen |= {"applied_statuses": [], "excluded_statuses": []}
    fields = {name: column for name in kept.draft["fields"] if (column := typed.get(_FIELD + name))}
    said = Terms(effect=kept.effect_name, result_fields=fields, check_whole=True, **chosen)
    uploads.note(kept, period=[_in_utc(said.covers_from), _in_utc(said.covers_to)])
    return previews.preview(request.member.project_id, uploads.content(kept), said, kept.created_at)


def _shown(found: Preview) -> dict[str, Any]:
    counts = found.counts
    return {
        "evidence": found.evidence,
        "counts": counts,
        "decided": len(found.results) - counts["unknown"],
        "held": len({line.run.id for line in found.results if line.is_held}),
        "warnings": found.warnings,
        "lines": list(map(_line, found.results)),
    }


def _line(line: Line) -> dict[str, Any]:
    result = line.result and Payload.of(masking.answer(line.result)).text()
    return {
        "run_id": line.run.id,
        "run_key": line.run.key,
        "title": line.effect.title,
        "outcome": line.outcome,
        "reason": line.reason,
        "rows": line.rows[:5],
        "result": printable(result or "", _RESULT_CHARS),
        "result_problem": line.result_problem,
        "is_held": line.is_held,
    }


def _doubts(request: ConsoleRequest, effect: str) -> dict[str, Any]:
    unknown = record.named(request.member.project_id, effect).filter(state=EffectState.UNKNOWN)
    found = unknown.aggregate(doubts=Count("id"), settles_at=Max("settles_at"))
    sends = Attempt.objects.filter(effect__in=unknown, outcome=EffectState.UNKNOWN)
    first = sends.aggregate(at=Min("sent_at"))["at"]
    return {
        "effect": effect,
        "doubts": found["doubts"],
        "sent": _in_utc(first),
        # Rounded up, so that the period as it is shown is enough.
        "settled": _in_utc(found["settles_at"] and found["settles_at"] + timedelta(microseconds=999_999)),
    }


def _in_utc(moment: datetime | None) -> str:
    try:
        return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else ""
    except OverflowError:
        raise Invalid("covers_from", "That time is out of range.") from None


def _about(kept: Upload) -> dict[str, Any]:
    return kept.draft | {
        "upload": kept,
        "effect": kept.effect_name,
        "terms_url": _address("reconcile-terms", kept),
    }


def _address(page: str, kept: Upload) -> str:
    return f"{reverse(page, args=[kept.id])}?project={kept.member.project_id}"


def _to_results(request: ConsoleRequest, bulk_id: UUID) -> HttpResponse:
    return redirect(f"{reverse('bulk-results', args=[bulk_id])}?project={request.member.project_id}")
