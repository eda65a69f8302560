"""One line of an MCP call's arguments, for lists. Its summary has none, so all a tool's calls read alike."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any
from uuid import UUID

from django.db.models import Case, F, When
from django.db.models.functions import Length
from django.db.models.lookups import LessThanOrEqual

from core import sealed
from core.payloads import Payload
from effects.models import Effect
from runs.console.masking import MASK, Veil, visible
from runs.console.viewer import nodes

# A list must not cost more with the size of what it lists.
READ_BYTES = 64_000
FIELDS = 4
NAME_CHARS = 40
VALUE_CHARS = 90
_LEVELS = 8


def arguments_of(effect_ids: Sequence[UUID]) -> dict[str, list[str]]:
    """The first few arguments of each effect, masked, by its id as text."""
    if not effect_ids:
        return {}
    small = Case(When(LessThanOrEqual(Length("request"), READ_BYTES), then=F("request")))
    stored = Effect.objects.filter(id__in=effect_ids).exclude(request=None).annotate(small=small)
    return {str(effect_id): _in_words(request) for effect_id, request in stored.values_list("id", "small")}


def _in_words(request: Payload | None) -> list[str]:
    if request is None:
        return ["Its arguments are too large for a list"]
    if sealed.holds_sealed(request):
        return ["Its arguments are sealed"]
    if (value := request.load()) in ({}, None):
        return ["It has no arguments"]
    fields = list(islice(_fields(value, "", Veil(), _LEVELS), FIELDS + 1))
    return fields if len(fields) <= FIELDS else [*fields[:FIELDS], "…"]


def _fields(value: Any, name: str, veil: Veil, levels: int) -> Iterator[str]:
    node = nodes.read(value)
    if veil.hides(name):
        text = MASK
    elif node.items and levels:
        for index, item in enumerate(node.items):
            yield from _fields(item, node.names[index] if node.names else name, veil, levels - 1)
        return
    else:
        text = node.size if node.items else node.literal or veil.text(node.text or '""', VALUE_CHARS)
    named = f"{veil.text(name, NAME_CHARS)}: " if name else ""
    yield visible(named + " ".join(text.split()))
