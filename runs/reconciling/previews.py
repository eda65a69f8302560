"""Says what a provider's export would settle. It only reads."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from uuid import UUID

from core.db.transactions import cursor_transaction
from core.errors import Invalid
from core.http.limits import memory
from core.payloads import Payload
from core.text import counted, digest_of, printable
from effects.choices import EffectState
from effects.models import Effect
from runs.engine import holds
from runs.models import Run
from runs.reconciling import keys, matching, record, results, rules
from runs.reconciling.files import Row
from runs.reconciling.matching import Sent, Terms
from runs.reconciling.rules import Proof
from runs.reconciling.tables import Table
from safepoint._codec import shapes

# Past this, it is worth one more pass over the file to hold fewer of them in memory.
FEW_EFFECTS = 20_000
_BATCH = 500
_ORDER = list(Proof)


@dataclass
class Line:
    """What the file proves about one effect."""

    effect: Effect
    run: Run
    outcome: Proof
    reason: str
    rows: Sequence[int]
    result: Payload | None = None
    # Why it happened and yet has no result, if the code expects one.
    result_problem: str = ""
    # By a person, so that it will not be resumed.
    is_held: bool = False
    warning: str = ""

    @property
    def facts(self) -> str:
        """Not the run's evidence token, which moves with the clock. A contradiction is news in any run."""
        revision = None if self.outcome == Proof.CONTRADICTED else self.run.revision
        return digest_of(self.effect.id, self.effect.attempt_number, self.outcome, self.rows, revision)


@dataclass(frozen=True)
class Preview:
    digest: str
    # It stands for the file, the terms and everything that would be decided.
    evidence: str
    rows: int
    warnings: list[str]
    results: list[Line]

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(map(str, Proof), 0) | Counter(str(line.outcome) for line in self.results)


def table_of(raw: bytes, *, encoding: str = "", column: str = "") -> Table:
    # Packed, it may be many times its size.
    memory.reserve(len(raw) * memory.BYTES_PER_BYTE * (10 if raw.startswith(b"\x1f\x8b") else 1))
    return Table(raw, encoding=encoding, column=column)


def preview(project_id: UUID, raw: bytes, terms: Terms, read_at: datetime) -> Preview:
    """`read_at` is when the file reached us."""
    _require_sense(terms)
    effects = record.named(project_id, terms.effect)
    if not effects.exists():
        raise Invalid("effect", f"The project has no effect named “{printable(terms.effect)}”.")
    table = table_of(raw, encoding=terms.encoding, column=terms.column)
    _require_columns(table, terms)
    with cursor_transaction():
        every = record.sent(effects, terms.by)
        if effects.count() > FEW_EFFECTS:
            doubts = list(record.sent(effects.filter(state=EffectState.UNKNOWN), terms.by))
            every = _relevant(every, doubts, table, terms)
        sent = list(every)
    matches = matching.match(table, terms, sent)
    judge = rules.Judge(sent, matches, terms, read_at)
    verdicts = judge.verdicts()
    lines = list(_lines(verdicts, {effect.id: effect for effect in sent}, matches.rows, terms))
    lines.sort(key=lambda line: (_ORDER.index(line.outcome), not line.result_problem, line.run.key))
    digest = hashlib.sha256(raw).hexdigest()
    decided = sorted(line.facts for line in lines if line.outcome != Proof.UNKNOWN)
    evidence = digest_of(project_id, digest, sorted(asdict(terms).items()), decided)
    warnings = list(_warnings(table, terms, judge, lines, matches, read_at))
    return Preview(digest, evidence, matches.row_count, warnings, lines)


def _require_sense(terms: Terms) -> None:
    if bool(terms.covers_from) != bool(terms.covers_to):
        lacking = "covers_to" if terms.covers_from else "covers_from"
        raise Invalid(lacking, "Give both ends of the period that the file covers, or neither.")
    if terms.covers_from and terms.covers_to and terms.covers_to <= terms.covers_from:
        raise Invalid("covers_to", "The period must end after it begins.")
    statuses = [
        {s.strip().casefold() for s in each} for each in (terms.applied_statuses, terms.excluded_statuses)
    ]
    if any(statuses) != bool(terms.status_column):
        raise Invalid("status_column", "Give a status column together with what its statuses mean.")
    if statuses[0] & statuses[1]:
        raise Invalid("excluded_statuses", "A status cannot be both counted and excluded.")
    if terms.result_column and terms.result_fields:
        raise Invalid("result_column", "The result is one column or several fields, and not both.")


def _require_columns(table: Table, terms: Terms) -> None:
    chosen = [(name, getattr(terms, name)) for name in ("column", "status_column", "result_column")]
    for name, column in (*chosen, *(("result_fields", column) for column in terms.result_fields.values())):
        if column and column not in table.columns:
            has = f"Its columns are: {printable(', '.join(table.columns), 500) or 'none, as it has no rows'}."
            raise Invalid(name, f"The file has no column “{printable(column, 100)}”. {has}")


def _relevant(effects: Iterable[Sent], doubts: Sequence[Sent], table: Table, terms: Terms) -> Iterator[Sent]:
    """Leaves out the settled past that the file says nothing about, which may be millions of effects."""
    values = {keys.spelled(row.cells.get(terms.column, ""), terms.by) for row in table.rows()}
    forms: set[str] = set()
    if terms.by != keys.BY_KEY:
        own = {value for doubt in doubts for value in doubt.values or ()}
        forms = {form for value in own for form in keys.could_have_been(value, is_ours=True)}
        values |= own
    for effect in effects:
        is_recent = terms.covers_from and effect.span and effect.span[1] >= terms.covers_from
        if (
            effect.state in (EffectState.UNKNOWN, EffectState.STARTED)
            or is_recent
            or effect.values is None
            or any(value in values or (forms and keys.could_become(value) & forms) for value in effect.values)
        ):
            yield effect


def _lines(
    verdicts: Sequence[rules.Verdict], judged: dict[UUID, Sent], rows: dict[int, Row], terms: Terms
) -> Iterator[Line]:
    for start in range(0, len(verdicts), _BATCH):
        batch = verdicts[start : start + _BATCH]
        chosen = Effect.objects.filter(id__in=[verdict.effect_id for verdict in batch])
        effects = chosen.defer("request", "match", "result").in_bulk()
        runs = Run.objects.only("key", "seal", "revision", "erased_at").in_bulk(
            {effect.run_id for effect in effects.values()}
        )
        held = holds.of_runs(runs)
        # Read last: if it is what was judged, then so is all that the line is bound to.
        with cursor_transaction():
            latest = {effect.id: effect for effect in record.sent(chosen, terms.by)}
        for verdict in batch:
            if latest[verdict.effect_id] != judged[verdict.effect_id]:
                verdict = replace(
                    verdict, outcome=Proof.UNKNOWN, reason="It changed while the file was read."
                )
            effect = effects[verdict.effect_id]
            line = Line(effect, runs[effect.run_id], verdict.outcome, verdict.reason, verdict.rows)
            line.is_held, line.warning = effect.run_id in held, verdict.warning
            if verdict.outcome == Proof.APPLIED:
                _add_result(line, rows[verdict.rows[0]], terms)
            yield line


def _add_result(line: Line, row: Row, terms: Terms) -> None:
    shape = line.effect.shape
    if (line.run.seal or line.run.erased_at) and shape != {"type": "null"}:
        if shape and line.run.seal:
            line.result_problem = "The run is sealed, so no row is stored in it. Use safepoint resolve."
        return
    try:
        line.result = results.result_of(row, shape, terms)
    except shapes.Unfit as unfit:
        line.result_problem = printable(str(unfit), 500)
    except RecursionError:
        line.result_problem = "The row is nested too deeply."


def _warnings(
    table: Table,
    terms: Terms,
    judge: rules.Judge,
    lines: Sequence[Line],
    matches: matching.Matches,
    read_at: datetime,
) -> Iterator[str]:
    if judge.objection and any(line.outcome == Proof.UNKNOWN for line in lines):
        yield f"This file cannot show that an effect did not happen. {judge.objection}"
    warned = Counter((line.outcome, line.warning) for line in lines if line.warning)
    for (outcome, warning), count in warned.items():
        fate = "be sent again" if outcome == Proof.NOT_APPLIED else "stay unknown"
        yield f"{counted(count, 'effect')} with no row would {fate}. {warning}"
    if matches.repeated_row and any(line.outcome == Proof.CONTRADICTED for line in lines):
        yield (
            f"Row {matches.repeated_row} repeats an earlier row, cell for cell. If pages overlap, an effect "
            "that happened once looks as if it happened twice. Check that before you reverse anything."
        )
    if unfit := [line.result_problem for line in lines if line.result_problem]:
        each = f"{counted(len(unfit), 'effect')} would have no result, and each run would ask a person for it"
        yield f"{each}. {unfit[0]} Choose the result's column or fields."
    shapes_met = [line.effect.shape for line in lines if line.result]
    if not terms.result_column and any(shape and shapes.is_text(shape) for shape in shapes_met):
        yield "The function returns text, so it gets the row's id, or else the row. You can choose a column."
    if terms.covers_to and terms.covers_to > read_at and not warned:
        yield "The period ends in the future. If the file was not made just now, give the time when it was."
    status = status_column_of(table)
    if not terms.status_column and len({row.cells.get(status) for row in matches.rows.values()}) > 1:
        yield f"The matching rows differ in “{printable(status, 100)}”, yet all count as having happened."
    if not (terms.encoding or table.encoding.startswith("utf")):
        yield f"The file is not Unicode, and was read as {table.encoding}. Check the letters in the results."


def status_column_of(table: Table) -> str:
    return next((name for name in table.columns if results.plain_name(name) in ("status", "state")), "")
