from collections.abc import Callable
from datetime import UTC
from functools import cache
from operator import attrgetter
from typing import Any

from rest_framework import serializers

from core.api.fields import Json, Text

_Function = Callable[[Any], Any]
_AS_IT_IS = {Json, Text, serializers.IntegerField, serializers.BooleanField}
_QUICKER: dict[type, _Function] = {
    serializers.UUIDField: str,
    serializers.ChoiceField: str,
    serializers.DateTimeField: lambda moment: moment.astimezone(UTC).isoformat().replace("+00:00", "Z"),
}


class Shown(serializers.Serializer[Any]):
    """An answer that is given at every step. Its fields read plain attributes, and are built only once."""

    def to_representation(self, instance: Any) -> dict[str, Any]:
        names, read, changed = _plan(type(self))
        shown = dict(zip(names, read(instance), strict=False))
        for name, show in changed:
            if shown[name] is not None:
                shown[name] = show(shown[name])
        return shown


@cache
def _plan(kind: type[Shown]) -> tuple[list[str], _Function, list[tuple[str, _Function]]]:
    fields = kind().fields
    # The first is read twice, so that even one field gives a tuple.
    sources = [str(field.source) for field in fields.values()]
    changed = [
        (name, _QUICKER.get(type(field), field.to_representation))
        for name, field in fields.items()
        if type(field) not in _AS_IT_IS
    ]
    return list(fields), attrgetter(*sources, sources[0]), changed
