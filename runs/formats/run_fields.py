"""A run's labels and policy as they come in, over the API or in an export."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from core.http.api.fields import Choice, Count, Flag, Name, Seconds, Strict

LABELS = 50
STRINGS = {"type": "object", "additionalProperties": {"type": "string"}}


@extend_schema_field({"oneOf": [STRINGS, {"type": "array", "items": {"type": "string"}}]})
class Labels(serializers.Field[Any, Any, Any, Any]):
    def to_internal_value(self, data: Any) -> dict[str, str] | list[str]:
        if not isinstance(data, dict | list) or len(data) > LABELS:
            raise ValidationError(f"Must be an object or a list, of at most {LABELS} strings.")
        name, value = Name().to_internal_value, Name(blank=True).to_internal_value
        return (
            {name(k): value(v) for k, v in data.items()} if isinstance(data, dict) else list(map(name, data))
        )

    def to_representation(self, value: Any) -> Any:
        return value


class PolicyInput(Strict):
    lease_seconds = Seconds(required=False)
    max_idle_seconds = Seconds(required=False)
    max_age_seconds = Seconds(required=False)
    fresh_seconds = Seconds(required=False)
    recheck_seconds = Seconds(required=False)
    check_wait_seconds = Seconds(required=False)
    keep_checkpoints_seconds = Seconds(0, required=False)
    max_resumes = Count(1, required=False)
    max_retries = Count(1, required=False)
    auto_resume = Flag(required=False)
    check_replay = Flag(required=False)
    open_ended = Flag(required=False)
    on_version_change = Choice(["continue", "hold"], required=False)
