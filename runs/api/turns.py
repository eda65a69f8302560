"""What the earlier turns of a run's thread were given, and what they left."""

from typing import Any

from django.db.models import Expression, OuterRef, Prefetch, QuerySet, Subquery, Sum
from django.db.models.functions import Coalesce, Length
from rest_framework import serializers as s

from core.http.api.fields import KEY_CHARS, Json, Text
from core.http.api.pages import PageQuery
from core.http.api.views import Listing, Reading
from core.http.limits import reads
from runs.api.base import RunRoute
from runs.api.outputs import BriefingSerializer, StepSerializer
from runs.choices import FINISHED
from runs.engine import turns
from runs.models import Step, Turn
from runs.reports import briefing


class TurnsQuery(PageQuery):
    steps = Text(KEY_CHARS + 100, required=False, help_text="Add each turn's steps whose keys begin so.")


class TurnSerializer(s.Serializer[Any]):
    id = s.UUIDField(source="run.id")
    key = Text(source="run.key")
    url = s.URLField(source="run.url")
    status = s.ChoiceField([status.value for status in FINISHED], source="run.status")
    seal = Text(source="run.seal")
    erased = s.SerializerMethodField()
    input = Json(source="run.input", allow_null=True)
    result = Json(source="run.result", allow_null=True)
    steps = StepSerializer(many=True, source="run.wanted_steps")

    def get_erased(self, turn: Turn) -> bool:
        return turn.run.erased_at is not None


class EarlierTurns(RunRoute, Listing):
    """The finished turns before this run in its `thread`, oldest first."""

    caller = "anyone"
    filters, gives, order = TurnsQuery, TurnSerializer, ("place", "id")

    def rows(self, query: dict[str, Any]) -> QuerySet[Turn]:
        with_steps: Any = Prefetch("run__steps", _steps(query).order_by("seq"), to_attr="wanted_steps")
        return turns.finished_before(self.visible_run()).select_related("run").prefetch_related(with_steps)

    def weight_for(self, query: dict[str, Any]) -> Expression:
        steps = _steps(query).filter(run=OuterRef("run")).values("run").annotate(bytes=Sum(Length("result")))
        return reads.size(["run__input", "run__result"]) + Coalesce(Subquery(steps.values("bytes")), 0)


def _steps(query: dict[str, Any]) -> QuerySet[Step]:
    steps, start = Step.objects.filter(aside_seq=None, run__erased_at=None), query.get("steps")
    # Keys are stored as bytes, which have an order but no `startswith`.
    return steps.none() if start is None else steps.filter(key__gte=start, key__lt=f"{start}\U0010ffff")


class Recap(RunRoute, Reading):
    """Plain text for the model of a later turn: what this one did, if its messages do not say."""

    caller = "anyone"
    gives = BriefingSerializer

    def read(self, query: dict[str, Any]) -> Any:
        return {"text": briefing.recap(self.visible_run())}
