"""The export format: every row of one run, with its threads, memories and undos, in one JSON document."""

import base64
import hashlib
import json
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import models

from core.db.columns import PayloadColumn
from core.db.transactions import write_transaction
from core.errors import Invalid
from core.http.api.fields import LONGEST_SECONDS
from core.http.limits import memory, reads
from core.http.limits.refusals import Limited
from core.models import Agent, Membership, Memory
from core.payloads import Payload
from effects.models import Attempt, Effect, Premise, Share
from runs.engine.transaction import locked_run
from runs.langgraph import locks
from runs.models import (
    Checkpoint,
    ChildRecord,
    Event,
    Finding,
    Run,
    Signal,
    Step,
    Thread,
    ThreadCheckpoint,
    ThreadValue,
    ThreadWrite,
    ThreadWriter,
    Turn,
    Wait,
)
from runs.transfer import origins, packed_bytes
from runs.transfer.file_text import FILE_BYTES

MARK = "safepoint_export"
VERSION = 2
# Beside the tables: those of each run that undoes an effect of this one, or whose effect this one undoes.
RELATED = "related"
# In an order in which they can be stored.
OWN_TABLES: dict[str, type[models.Model]] = {
    "runs": Run,
    "events": Event,
    "checkpoints": Checkpoint,
    "steps": Step,
    "waits": Wait,
    "signals": Signal,
    "child_records": ChildRecord,
    "premises": Premise,
    "effects": Effect,
    "attempts": Attempt,
    "findings": Finding,
}
TABLES: dict[str, type[models.Model]] = {
    **OWN_TABLES,
    "shares": Share,
    "turns": Turn,
    "threads": Thread,
    "thread_writers": ThreadWriter,
    "thread_checkpoints": ThreadCheckpoint,
    "thread_values": ThreadValue,
    "thread_writes": ThreadWrite,
    "memories": Memory,
}
PACKED_TABLES = ("thread_checkpoints", "thread_values", "thread_writes")
# Far enough from the calendar's ends that adding any duration cannot overflow.
_YEARS = range(1970, 3000)
_LARGEST_COUNT = 2**30
_MADE_ON_IMPORT = ("key_text", "resource_digest")

Row = dict[str, Any]


class _Scales:
    """The least that the export comes to. One that is too large is refused before it is in memory."""

    def __init__(self) -> None:
        self._file_bytes = self._thread_bytes = 0

    def add_rows(self, rows: "models.QuerySet[Any]") -> None:
        fields = columns(rows.model)
        stored = [name for name, field in fields.items() if field.get_internal_type() == "BinaryField"]
        self.add_bytes(reads.weigh(rows, stored) + rows.count() * len('"":0,'.join(fields)))

    def add_bytes(self, size: int) -> None:
        self._file_bytes += size
        _require_within("Its export would be at least", self._file_bytes, FILE_BYTES)

    def add_unpacked(self, rows: "models.QuerySet[Any]") -> None:
        self._thread_bytes += reads.weigh(rows, ["data"])
        _require_within("Its threads hold", self._thread_bytes, packed_bytes.UNPACKED_BYTES)

    def reserve(self) -> None:
        # Threads are read a few rows at a time, but the packer may keep any of them.
        packed = min(self._file_bytes + self._thread_bytes, FILE_BYTES)
        memory.reserve(packed * memory.BYTES_PER_BYTE + self._thread_bytes)


def export_run(run_id: UUID, caller: Agent | Membership | None = None) -> dict[str, Any]:
    """Refused if an import would refuse it."""
    with write_transaction():
        scales = _Scales()
        family = {each: _tables_of(each, caller, scales) for each in _with_undos(run_id)}
    tables = family.pop(run_id)
    if family:
        tables[RELATED] = list(family.values())
    agent = Run.objects.values_list("agent__name", flat=True).get(id=run_id)
    head = {MARK: VERSION, "key": tables["runs"][0]["key"], "agent": agent}
    document = {**head, "tables": tables, "sha256": checksum(tables)}
    _require_importable(document)
    return document


def unpacked_size(tables: dict[str, Any]) -> int:
    family = [tables, *tables.get(RELATED, ())]
    rows = (row for each in family for name in PACKED_TABLES for row in each.get(name, ()))
    return sum(packed_bytes.size_of(row["data"]) for row in rows)


def _with_undos(run_id: UUID) -> list[UUID]:
    """Undos first, which is the order in which an undo's outcome takes its locks."""
    undone = Run.objects.filter(id=run_id).values_list("undoes__run_id", flat=True).first() or run_id
    undos = Run.objects.filter(undoes__run_id=undone).order_by("created_at", "id")
    return [*undos.values_list("id", flat=True), undone]


def _tables_of(run_id: UUID, caller: Agent | Membership | None, scales: _Scales) -> dict[str, Any]:
    with locked_run(run_id, caller) as txn:
        run = txn.run
        rows: dict[str, Any] = {
            "runs": Run.objects.filter(id=run.id),
            "premises": Premise.objects.filter(run_id=run.id).order_by("seq"),
            "effects": run.effects,
            "child_records": run.child_records.order_by("seq", "key_digest", "name"),
            "findings": run.findings.order_by("opened_at", "id"),
            "turns": run.turns.order_by("thread_digest"),
            "memories": Memory.objects.filter(run_id=run.id).order_by("number"),
        }
        for name in ("events", "checkpoints", "steps", "waits", "signals"):
            rows[name] = getattr(run, name).order_by("seq")
        for found in rows.values():
            scales.add_rows(found)
        tables = _threads_of(run, scales)
        effects = _with_those_repeated(list(run.effects))
        rows |= {
            "runs": [run],
            "effects": effects,
            "attempts": Attempt.objects.filter(effect__in=effects).order_by("effect", "number"),
            "shares": Share.objects.filter(effect__in=effects).order_by("effect", "pk"),
        }
        tables |= {name: list(map(_written, found)) for name, found in rows.items()}
        tables["runs"][0]["parent_id"] = _written_value(run.parent_id or origins.parent_elsewhere(run))
        return {name: tables[name] for name in TABLES}


def _require_importable(document: dict[str, Any]) -> None:
    raw = Payload.of(document).raw
    _require_within("Its export would be", len(raw), FILE_BYTES)
    try:
        memory.reserve_for_json(raw)
    except Limited as refusal:
        if refusal.code != "too_large":
            raise
        raise _too_large(
            "It has more records than SAFEPOINT_REQUEST_MEMORY_MIB lets an import read."
        ) from None


def _require_within(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise _too_large(f"{what} {size / 2**20:,.1f} MiB, and an import takes {limit // 2**20} MiB.")


def _too_large(why: str) -> Invalid:
    return Invalid(
        "run", f"The run is too large to export. {why} `safepoint backup` copies runs of any size."
    )


def checksum(tables: object) -> str:
    """The same however the file is indented or encoded."""
    return hashlib.sha256(json.dumps(tables, sort_keys=True).encode()).hexdigest()


def columns(model: type[models.Model]) -> dict[str, "models.Field[Any, Any]"]:
    """Row numbers, and links to anything outside the run, mean nothing to another server."""
    inside = {*TABLES.values()} - (set() if model is Run else {Run})
    return {
        field.attname: field
        for field in model._meta.concrete_fields
        if not isinstance(field, models.BigAutoField) and field.related_model in (None, *inside)
        if field.attname != "stamp" and not (model is Effect and field.name in _MADE_ON_IMPORT)
    }


def read_value(field: "models.Field[Any, Any]", value: Any) -> Any:
    if value is None:
        return None
    if isinstance(field, PayloadColumn):
        payload = Payload(value.encode())
        payload.load()
        return payload
    read = field.to_python(value)
    if not _is_possible(field, read):
        raise ValueError(f"{field.name} cannot be {value!r}")
    return read


def _is_possible(field: "models.Field[Any, Any]", value: Any) -> bool:
    match value:
        case datetime():
            return value.tzinfo is not None and value.year in _YEARS
        # The only fractions in a row are durations.
        case float() if isinstance(field, models.FloatField):
            return 0 <= value <= LONGEST_SECONDS
        # Whole numbers count up from zero, and need room to go on. LangGraph's special writes count down.
        case int() if isinstance(field, models.IntegerField) and field.model is not ThreadWrite:
            return 0 <= value <= _LARGEST_COUNT
        case str() if field.choices:
            return value in dict(field.flatchoices) or (field.blank and not value)
        case str() if field.max_length:
            return len(value) <= field.max_length
    return True


def _threads_of(run: Run, scales: _Scales) -> dict[str, Any]:
    """Whole threads, since a graph goes on from what earlier runs wrote too."""
    locks.lock(run.agent_id, run.thread_links.values_list("thread__key", flat=True))
    links = list(run.thread_links.select_related("thread").order_by("thread__key_digest"))
    # What is in an erased thread now was written by others.
    kept = [link.thread_id for link in links if not link.is_erased]
    checkpoints, values, writes = (
        TABLES[name]._base_manager.filter(thread__in=kept).order_by("thread__key_digest", "pk")
        for name in PACKED_TABLES
    )
    for rows in (checkpoints, values, writes):
        scales.add_unpacked(rows)
    scales.add_bytes(reads.weigh(checkpoints, ["metadata", "channels"]))
    scales.reserve()
    channels = {
        digest: (namespace, name)
        for namespace, named in checkpoints.values_list("namespace_digest", "channels")
        for name, digest in named.items()
    }
    return {
        "threads": [_written(link.thread) for link in links],
        "thread_writers": list(map(_written, links)),
        "thread_checkpoints": _packed(checkpoints, scales, lambda row: row.namespace_digest),
        "thread_values": _packed(values, scales, lambda row: channels.get(row.digest)),
        "thread_writes": _packed(writes, scales, lambda row: row.channel),
    }


def _packed(rows: "models.QuerySet[Any]", scales: _Scales, series: Callable[[Any], Hashable]) -> list[Row]:
    packer, written = packed_bytes.Packer(), []
    for row in reads.in_batches(rows, ["data"]):
        row.data = packer.pack(bytes(row.data), series(row))
        scales.add_bytes(len(row.data["fresh"]))
        written.append(_written(row))
    return written


def _written(row: models.Model) -> Row:
    return {name: _written_value(getattr(row, name)) for name in columns(type(row))}


def _written_value(value: Any) -> Any:
    match value:
        # As text, so that it stays exact when the file is reformatted.
        case Payload():
            return value.text()
        case bytes() | memoryview():
            return base64.b64encode(value).decode()
        case datetime():
            return value.isoformat()
        case UUID():
            return str(value)
        case float() if value.is_integer():
            return int(value)
    return value


def _with_those_repeated(effects: list[Effect]) -> list[Effect]:
    """An effect's identity rests on that of the one it repeats, which therefore comes first."""
    found: dict[UUID, Effect] = {}

    def add(effect: Effect) -> None:
        chain: list[Effect] = []
        link: Effect | None = effect
        while link and link.id not in found:
            chain.append(link)
            link = None if link.repeat_of_id in found else link.repeat_of
        found.update((each.id, each) for each in reversed(chain))

    for effect in sorted(effects, key=lambda effect: (effect.created_at, effect.seq)):
        add(effect)
    return list(found.values())
