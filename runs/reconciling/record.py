"""Reads what our ledger says of every effect of one name."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from effects.choices import EffectState, Witness
from effects.models import Effect
from runs.reconciling import keys
from runs.reconciling.matching import Sent

_FIELDS = (
    *("id", "state", "key", "in_flight", "idempotency_key", "attempts_skipped", "undone_at"),
    *("applied_at", "settles_at", "settle_seconds", "result_by"),
    *("attempts__idempotency_key", "attempts__sent_at", "attempts__outcome", "attempts__epoch"),
    "attempts__witness",
)
_WRITTEN_OFF = (EffectState.NOT_APPLIED, Witness.OPERATOR)


def named(project_id: UUID, name: str) -> QuerySet[Effect]:
    return Effect.objects.filter(project=project_id, name=name)


def sent(effects: QuerySet[Effect], by: str) -> Iterator[Sent]:
    """It is one query, so an effect and its attempts are of the same moment. It needs a transaction."""
    fields = _FIELDS if by == keys.BY_KEY else (*_FIELDS, "request")
    rows = effects.order_by("id", "attempts__number").values(*fields).iterator(500)
    for _, group in groupby(rows, lambda row: row["id"]):
        joined = list(group)
        effect, attempts = joined[0], [row for row in joined if row["attempts__sent_at"]]
        values: tuple[str, ...] | None
        if by == keys.BY_KEY:
            used = {effect["idempotency_key"], *(row["attempts__idempotency_key"] for row in attempts)}
            values = tuple(sorted(key.hex for key in used))
        else:
            value = keys.argument(effect["request"] and effect["request"].load(), by)
            values = None if value is None else (value,) * bool(value)
        yield Sent(
            id=effect["id"],
            state=effect["state"],
            values=values,
            key=effect["key"],
            was_sent=bool(attempts),
            in_flight=effect["in_flight"],
            is_undone=effect["undone_at"] is not None,
            was_answered=effect["state"] == EffectState.APPLIED and effect["result_by"] == Witness.WORKER,
            was_written_off=any(
                (row["attempts__outcome"], row["attempts__witness"]) == _WRITTEN_OFF for row in attempts
            ),
            span=_span(effect, attempts),
            has_lost_attempts=effect["attempts_skipped"] > 0,
        )


def _span(effect: dict[str, Any], attempts: list[dict[str, Any]]) -> tuple[datetime, datetime] | None:
    live = [row for row in attempts if row["attempts__outcome"] != EffectState.NOT_APPLIED] or attempts
    # An imported call has the time of its import.
    if not live or any(row["attempts__epoch"] == 0 for row in live):
        return None
    last = live[-1]["attempts__sent_at"] + timedelta(seconds=effect["settle_seconds"])
    settles_at = max(last, effect["settles_at"] or last)
    return live[0]["attempts__sent_at"], min(settles_at, effect["applied_at"] or settles_at)
