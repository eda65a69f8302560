"""Proposes the terms for a file, for an operator to confirm."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from core import sealed
from core.payloads import TAG
from effects.choices import EffectState, Witness
from effects.models import Effect
from runs.reconciling import keys, record, results
from runs.reconciling.files import Row
from runs.reconciling.matching import Terms
from runs.reconciling.previews import status_column_of
from runs.reconciling.tables import Table
from safepoint._codec import shapes

_SAMPLED_EFFECTS = 2000
_MOST_ARGUMENTS = 50
_MOST_STATUSES = 20
_HAPPENED = {"succeeded", "success", "successful", "completed", "complete", "done", "ok", "paid", "settled"}
_HAPPENED |= {"sent", "delivered", "refunded", "processed", "applied"}
# Not "cancelled" or "reversed": such a call did arrive, and somebody may have taken it back on purpose.
_FAILED = {"failed", "declined", "rejected"}


@dataclass(frozen=True)
class Proposal:
    terms: Terms
    # How many of the sampled effects the pair matches.
    matched: int
    columns: list[str]
    arguments: list[str]
    statuses: list[str]
    # What the function returns, in words, and its fields if it has any.
    returns: str
    fields: list[str]


def propose(project_id: UUID, name: str, table: Table) -> Proposal:
    effects = record.named(project_id, name).defer("match").order_by("-created_at")
    doubts = list(effects.filter(state=EffectState.UNKNOWN)[:_SAMPLED_EFFECTS])
    sample = doubts + list(effects.filter(state=EffectState.APPLIED)[:_SAMPLED_EFFECTS])
    arguments, owners = _values(sample)
    pairs: dict[tuple[str, str], set[UUID]] = defaultdict(set)
    hits: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], list[tuple[Effect, Row]]] = defaultdict(list)
    status_column, statuses = status_column_of(table), set[str]()
    for row in table.rows():
        if status_column and len(statuses) < _MOST_STATUSES:
            statuses.add(row.cells.get(status_column, "").casefold()[:100])
        for column, cell in row.cells.items():
            plain = keys.spelled(cell, keys.BY_KEY) if len(cell) >= 32 or cell[:1] in "='" else cell
            for by, effect in owners.get(plain, ()):
                hits[column, by] += 1
                if effect.id not in pairs[column, by]:
                    pairs[column, by].add(effect.id)
                    examples[column, by].append((effect, row))
    # The key cannot be shared or match by chance, so it wins wherever it matches at all.
    best = max(pairs, key=lambda pair: (pair[1] == keys.BY_KEY, len(pairs[pair]), -hits[pair]), default=None)
    column, by = best or ("", keys.BY_KEY)
    shape = next((effect.shape for effect in sample if effect.shape), None)
    result_column, result_fields = _result(shape, examples[column, by], table.columns)
    is_explained = bool(statuses & (_HAPPENED | _FAILED))
    terms = Terms(
        effect=name,
        column=column,
        by=by,
        status_column=status_column if is_explained else "",
        applied_statuses=sorted(statuses & _HAPPENED),
        excluded_statuses=sorted(statuses & _FAILED),
        result_column=result_column,
        result_fields=result_fields,
    )
    returns, fields = shapes.describe(shape) if shape else "", list(results.fields_of(shape))
    matched, seen = len(pairs[column, by]), sorted(filter(None, statuses))
    return Proposal(terms, matched, table.columns, arguments, seen, returns, fields)


def _values(sample: list[Effect]) -> tuple[list[str], dict[str, list[tuple[str, Effect]]]]:
    """The arguments' names, and for each value that only one effect has, what it is of that effect."""
    found: dict[tuple[str, str], list[Effect]] = defaultdict(list)
    paths: dict[str, None] = {}
    for effect in sample:
        found[effect.idempotency_key.hex, keys.BY_KEY].append(effect)
        request = effect.request and effect.request.load()
        for path in _paths(request, ""):
            if (path in paths or len(paths) < _MOST_ARGUMENTS) and (value := keys.argument(request, path)):
                paths[path] = None
                found[keys.spelled(value, keys.BY_KEY), path].append(effect)
    owners = defaultdict(list)
    for (value, by), effects in found.items():
        if len(effects) == 1:
            owners[value].append((by, effects[0]))
    return [path for path in paths if path != keys.BY_KEY and path.isprintable()], owners


def _paths(request: Any, prefix: str) -> Iterator[str]:
    if isinstance(request, dict) and not sealed.is_sealed(request) and prefix.count(".") < 4:
        for name, member in request.items():
            is_nested = isinstance(member, dict) and TAG not in member
            yield from _paths(member, f"{prefix}{name}.") if is_nested else [prefix + name]


def _result(
    shape: shapes.Shape | None, examples: list[tuple[Effect, Row]], columns: list[str]
) -> tuple[str, dict[str, str]]:
    """By what workers have reported for other rows, or failing that by name."""
    reported = [(e.result.load(), row) for e, row in examples if e.result and e.result_by == Witness.WORKER]
    by_name = {results.plain_name(column): column for column in reversed(columns)}

    def agreeing(path: str) -> list[str]:
        known = [(keys.argument({"result": value}, path), row) for value, row in reported[:20]]
        return [c for c in columns if known and all(text and row.cells.get(c) == text for text, row in known)]

    def best(found: list[str], name: str) -> str:
        named = by_name.get(results.plain_name(name), "")
        return found[0] if found and named not in found else named

    if fields := results.fields_of(shape):
        chosen = {field: best(agreeing(f"result.{field}"), field) for field in fields}
        return "", {field: column for field, column in chosen.items() if column}
    found = agreeing("result")
    is_one_value = shape and not shapes.allows(shape, {}) and shape != {"type": "null"}
    return best(found, "id") if found or is_one_value else "", {}
