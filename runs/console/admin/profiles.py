"""An agent's profile at any version, and for administrators the form that changes it."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse

from core import effect_patterns
from core.accounts import audit, profiles
from core.db.transactions import write_transaction
from core.errors import Conflict, Invalid
from core.http.api.wire import parse_body
from core.models import Agent, Profile, Role
from core.text import printable
from runs.api.admin.profiles import ProfileInput
from runs.console import edits, masking, outcomes
from runs.console.access import ConsoleRequest, console_view
from runs.console.admin import limits
from runs.console.forms import Form
from runs.models import Run
from runs.reports import effect_names

SHOWN_ROWS = 50
_RELATION = re.compile(r"(?P<relation>.+?) (?P<kind>tool|agent): *(?P<name>.+)")


class VersionForm(Form):
    version = forms.IntegerField(min_value=0, max_value=2**31 - 1, required=False)


@console_view()
def show(request: ConsoleRequest, agent_id: int) -> HttpResponse:
    agent, facts = _agent(request, agent_id), outcomes.shown(request)
    profile = profiles.of_agent(agent, VersionForm.read(request.GET)["version"])
    veil = masking.veil_for(request, f"profile {agent.id}")
    unfinished = Run.objects.filter(agent=agent, finished_at=None).only("key", "status", "created_at")
    context = {
        "agent": agent,
        "profile": profile,
        "veil": veil,
        "is_current": profile.version == agent.profile_version,
        "unmatched": _unmatched(agent, profile),
        "limits": limits.section(agent, profile, facts),
        "versions": agent.profiles.order_by("-version")[:SHOWN_ROWS],
        "runs": unfinished.order_by("created_at", "key")[:SHOWN_ROWS],
        "changed_by": profile.changed_by,
        **edits.Edit(**facts.get("edit", {})).form(_fields(profile), veil),
    }
    return outcomes.render(request, "profiles/page.html", context | facts)


@console_view(Role.ADMINISTRATOR, "POST")
def change(request: ConsoleRequest, agent_id: int) -> HttpResponse:
    agent, sent = _agent(request, agent_id), request.POST
    path = reverse("profile", args=[agent.id])
    if "reveal" in sent:
        did = f"revealed the hidden values in the profile of {agent.name}"
        audit.record(request.member, "profile_revealed", did)
        masking.reveal(request, f"profile {agent.id}")
        return redirect(f"{path}#change")
    typed = {name: sent.get(name, "") for name in profiles.PARTS if name != "limits"}
    edit, note = edits.read(sent, typed | {"routines": list(_routines(sent))}), sent.get("note", "").strip()
    known = effect_names.recent(agent)
    try:
        with write_transaction():
            old = profiles.of_agent(profiles.locked(request.member, agent))
            edit.require_current(_fields(old), old.changed_by, "the profile")
            profile = profiles.change(request.member, agent, known=known, **_read(agent, edit.changed, note))
    except (Conflict, Invalid) as refusal:
        return outcomes.refuse(request, path, refusal, edit=asdict(edit), note=note)
    messages.success(request, f"The profile is at version {profile.version}.")
    return redirect(path)


def _agent(request: ConsoleRequest, agent_id: int) -> Agent:
    return get_object_or_404(Agent, id=agent_id, project=request.member.project_id)


def _read(agent: Agent, changed: edits.Fields, note: str) -> dict[str, Any]:
    """The changes as the API would be sent them, checked by the API's own rules."""
    readers: dict[str, Callable[[str], Any]] = {
        "effects": _lines,
        "second_person": _lines,
        "breaker": _breaker,
        "policy": _policy,
        "relations": lambda typed: list(map(_relation, _lines(typed))),
    }
    fields = {name: readers[name](value) if name in readers else value for name, value in changed.items()}
    checked = ProfileInput(data=fields | {"agent": agent.name, "note": note})
    if not checked.is_valid():
        name, detail = next(iter(checked.errors.items()))
        raise Invalid(name, f"{name.replace('_', ' ').capitalize()}: {_first(detail)}")
    return {name: value for name, value in checked.validated_data.items() if name != "agent"}


def _breaker(typed: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", typed):
        raise Invalid("breaker", "Breaker: Must be a whole number. 0 turns it off.")
    return int(typed)


def _policy(typed: str) -> dict[str, Any]:
    try:
        return dict(parse_body(typed.encode()))
    except Invalid:
        raise Invalid("policy", 'Policy: Must be a JSON object, such as {"max_resumes": 3}.') from None


def _first(detail: Any) -> str:
    if isinstance(detail, dict):
        name, inner = next(iter(detail.items()))
        return f"{name + 1 if isinstance(name, int) else name}: {_first(inner)}"
    return str(detail[0])


def _lines(typed: str) -> list[str]:
    return [line.strip() for line in typed.split("\n") if line.strip()]


def _routines(typed: QueryDict) -> Iterator[dict[str, str]]:
    for name, text in zip(typed.getlist("routine_name"), typed.getlist("routine_text"), strict=False):
        if name.strip() or text.strip():
            yield {"name": name, "text": text}


def _relation(line: str) -> dict[str, str]:
    if found := _RELATION.fullmatch(line):
        return found.groupdict()
    message = f"Relations: Write “{printable(line, 100)}” like “uses tool: git” or “reports to agent: lead”."
    raise Invalid("relations", message)


def _fields(profile: Profile) -> edits.Fields:
    return {
        "identity": profile.identity,
        "role": profile.role,
        "effects": "\n".join(profile.effects),
        "second_person": "\n".join(profile.second_person),
        "breaker": str(profile.breaker),
        "policy": json.dumps(profile.policy) if profile.policy else "",
        "routines": [{"name": routine["name"], "text": routine["text"]} for routine in profile.routines],
        "relations": "\n".join("{relation} {kind}: {name}".format_map(each) for each in profile.relations),
    }


def _unmatched(agent: Agent, profile: Profile) -> list[str]:
    """A misspelt name guards nothing. It is not refused, since a rule may come before its effect."""
    known = effect_names.recent(agent) if profile.second_person else ()
    return [
        entry
        for entry in profile.second_person
        if known and not any(effect_patterns.may_cover([entry], name) for name in known)
    ]
