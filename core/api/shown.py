from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from rest_framework import serializers


class Shown(serializers.Serializer[Any]):
    """An answer that is given at every step. Its fields read plain attributes, and are built only once."""

    def to_representation(self, instance: Any) -> dict[str, Any]:
        return {
            name: None if (value := read(instance)) is None else show(value)
            for name, read, show in _plan(type(self))
        }


@cache
def _plan(kind: type[Shown]) -> list[tuple[str, Callable[[Any], Any], Callable[[Any], Any]]]:
    return [(name, attrgetter(str(f.source)), f.to_representation) for name, f in kind().fields.items()]
