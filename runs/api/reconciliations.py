"""The routes that settle unknown effects from a provider's export."""

from datetime import datetime
from typing import Any

from django.utils import timezone
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from core.http.api.fields import KEY_CHARS, Count, Flag, Json, Name, Strict, Text
from core.http.api.views import Action, Trial
from core.models import Role
from runs.api.base import RunRoute
from runs.api.imports import Base64File
from runs.decisions import bulk_jobs
from runs.reconciling import applying, previews
from runs.reconciling.matching import Terms
from runs.reconciling.rules import Proof


@extend_schema_field(OpenApiTypes.DATETIME)
class ZonedMoment(serializers.Field[datetime, Any, str, Any]):
    def to_internal_value(self, data: Any) -> datetime:
        try:
            moment = datetime.fromisoformat(data)
        except (TypeError, ValueError):
            moment = None
        if moment is None or moment.tzinfo is None:
            raise ValidationError("Must be a time with its zone, such as 2030-01-31T09:30:00+01:00.")
        return moment


def _statuses(meaning: str) -> serializers.ListField:
    return serializers.ListField(child=Text(200), max_length=100, required=False, help_text=meaning)


class ReconciliationPreviewInput(Strict):
    effect = Name(help_text="The name of the effects that the file is about.")
    file = Base64File()
    name = Text(KEY_CHARS, required=False, help_text="The file's name, for the history.")
    column = Text(KEY_CHARS, blank=False, help_text="A nested field is written as metadata.key.")
    by = Text(KEY_CHARS, blank=False, help_text="What the column holds: idempotency_key, or an argument.")
    covers_from = ZonedMoment(required=False)
    covers_to = ZonedMoment(required=False)
    row_count = Count(required=False, help_text="How many rows the provider lists for the export.")
    check_whole = Flag(required=False, help_text="A file that may have been cut short proves no absence.")
    status_column = Text(KEY_CHARS, required=False)
    applied_statuses = _statuses("A row with one of these shows that the effect happened.")
    excluded_statuses = _statuses("A row with one of these counts as no row.")
    result_column = Text(KEY_CHARS, required=False, help_text="By default the result is the row.")
    result_fields = serializers.DictField(
        child=Text(KEY_CHARS, blank=False),
        required=False,
        help_text="The column for each field of the result.",
    )
    encoding = Name(required=False, help_text="Such as cp1252. By default it is detected.")


class ReconciliationInput(ReconciliationPreviewInput):
    evidence = Text(200, help_text="The preview's.")
    resume = Flag(required=False)
    note = Text(required=False)


class ReconciledSerializer(serializers.Serializer[Any]):
    effect_id = serializers.UUIDField(source="effect.id")
    run_id = serializers.UUIDField(source="run.id")
    run_key = serializers.CharField(source="run.key")
    outcome = serializers.ChoiceField([proof.value for proof in Proof])
    reason = serializers.CharField()
    rows = serializers.ListField(child=serializers.IntegerField())
    result = Json(allow_null=True)
    result_problem = serializers.CharField(help_text="Why the row cannot be the result, if it cannot.")
    held = serializers.BooleanField(
        source="is_held", help_text="A person holds the run, so it is not resumed."
    )


class ReconciliationPreviewSerializer(serializers.Serializer[Any]):
    evidence = serializers.CharField()
    digest = serializers.CharField(help_text="The file's SHA-256.")
    rows = serializers.IntegerField()
    counts = serializers.DictField(child=serializers.IntegerField())
    warnings = serializers.ListField(child=serializers.CharField())
    results = ReconciledSerializer(many=True)


class ReconciliationSerializer(ReconciliationPreviewSerializer):
    id = serializers.UUIDField(
        allow_null=True, help_text="The bulk job's. Null if there was nothing to decide."
    )
    pending = serializers.IntegerField(help_text="Decisions that the job has yet to make.")
    refused = serializers.IntegerField(help_text="Decisions that failed, because their run had changed.")


class PreviewReconciliation(RunRoute, Trial):
    """Say what a provider's export proves about each unknown effect of one name. It changes nothing."""

    caller = Role.OPERATOR
    takes, gives = ReconciliationPreviewInput, ReconciliationPreviewSerializer

    def act(self, data: dict[str, Any]) -> Any:
        data.pop("name", None)
        return previews.preview(self.member.project_id, data.pop("file"), Terms(**data), timezone.now())


class Reconcile(RunRoute, Action):
    """Make the decisions that the preview showed, as a bulk job."""

    caller = Role.OPERATOR
    takes, gives = ReconciliationInput, ReconciliationSerializer
    spans_runs = True

    def act(self, data: dict[str, Any]) -> Any:
        evidence, name = data.pop("evidence"), data.pop("name", "")
        note, resume = data.pop("note", ""), data.pop("resume", False)
        found = previews.preview(self.member.project_id, data.pop("file"), Terms(**data), timezone.now())
        job = applying.apply(self.member, found, evidence, file_name=name, note=note, resume=resume)
        if job and job.due_at:
            # Most jobs then end before the answer, and their caller has nothing to follow.
            bulk_jobs.take_turn(job)
        progress = bulk_jobs.progress(job) if job else bulk_jobs.Progress()
        for line in found.results:
            # An answer may be kept for a retry, where no erasure would reach it.
            line.result = None
        shown = {"id": job and job.id, "pending": progress.pending, "refused": progress.refused}
        return vars(found) | {"counts": found.counts} | shown
