"""The routes about pauses."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers as s

from core.http.api.fields import Name, Strict, Text
from core.http.api.views import Action, Listing
from core.models import Pause, Role
from runs.api.outputs import PauseSerializer
from runs.decisions import pauses
from runs.reports import pauses as reports

NOTE_CHARS = 2000


class PauseInput(Strict):
    agent = Name(required=False, help_text="Leave it out to pause the effect for every agent.")
    effect = Name(required=False, help_text="A name, or a pattern with `*`. Leave it out to pause the agent.")
    note = Text(NOTE_CHARS, help_text="Why.")


class LiftPauseInput(Strict):
    note = Text(NOTE_CHARS, required=False)


class CountedPauseSerializer(PauseSerializer):
    waiting = s.SerializerMethodField(help_text="The number of runs that wait for it.")
    warning = s.CharField(default="", help_text="When it is placed: why it may stop nothing.")

    def get_waiting(self, pause: Pause) -> int:
        counts = vars(pause).get("_waiting") or reports.waiting([pause])
        return int(counts[pause.id])


class Pauses(Listing, Action):
    """List the pauses that stand, oldest first. Or pause an agent, an effect, or one agent's effect."""

    caller = Role.VIEWER
    takes, gives, order = PauseInput, CountedPauseSerializer, ("created_at", "id")

    def needed_caller(self) -> Role:
        return Role.OPERATOR if self.request.method == "POST" else Role.VIEWER

    def rows(self, query: dict[str, Any]) -> QuerySet[Pause]:
        return reports.standing(self.member.project_id)

    def showing(self, page: list[Any]) -> None:
        counts = reports.waiting(page)
        for pause in page:
            pause._waiting = counts

    def act(self, data: dict[str, Any]) -> Any:
        pause = pauses.place(self.member, **data)
        vars(pause)["warning"] = reports.warning(pause)
        return pause


class LiftPause(Action):
    """Lift a pause, or the breaker. Its runs pass the gate and go on, a few at a time."""

    caller = Role.OPERATOR
    takes, gives = LiftPauseInput, CountedPauseSerializer

    def act(self, data: dict[str, Any]) -> Any:
        return pauses.lift(self.member, self.kwargs["id"], **data)
