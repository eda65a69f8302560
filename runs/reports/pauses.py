"""The pauses that stand, and the runs that wait for them."""

from collections.abc import Sequence
from uuid import UUID

from django.db.models import Count, Q, QuerySet

from core.models import Agent, Pause
from core.text import printable
from runs.models import Run
from runs.reports import effect_names


def standing(project_id: UUID) -> QuerySet[Pause]:
    return Pause.objects.filter(project=project_id).standing().select_related("agent")


def warning(pause: Pause) -> str:
    """Why it may stop nothing. It is not refused, since a pause may come before its effect."""
    agents = [pause.agent] if pause.agent else Agent.objects.filter(project=pause.project_id)
    if not pause.effect or any(pause.covers(a.id, name) for a in agents for name in effect_names.recent(a)):
        return ""
    return f"The latest runs have no effect that matches {printable(pause.effect)}. Check the spelling."


def paused_runs() -> QuerySet[Run]:
    return Run.objects.filter(paused_effect__isnull=False)


def waiting_runs(pause: Pause) -> QuerySet[Run]:
    """Those that have waited longest come first."""
    runs, covered = paused_runs().filter(project=pause.project_id), Q(id__in=[])
    if pause.lifted_at is None:
        for agent_id, effect in runs.values_list("agent", "paused_effect").distinct():
            if pause.covers(agent_id, effect or ""):
                covered |= Q(agent=agent_id, paused_effect=effect)
    return runs.filter(covered).order_by("waiting_since_at", "id")


def waiting(of: Sequence[Pause]) -> dict[UUID, int]:
    """How many runs wait for each. A run counts for every pause that covers it. It is at most one query."""
    counts = {pause.id: 0 for pause in of}
    if live := [pause for pause in of if pause.lifted_at is None]:
        runs = Run.objects.filter(project__in={p.project_id for p in live}, paused_effect__isnull=False)
        groups = runs.values_list("project", "agent", "paused_effect").annotate(Count("id"))
        for project_id, agent_id, effect, count in groups:
            for pause in live:
                if pause.project_id == project_id and pause.covers(agent_id, effect or ""):
                    counts[pause.id] += count
    return counts
