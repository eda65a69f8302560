"""Finds our effects among a file's rows, and the rows that may be theirs though they do not match. Pure."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from effects.choices import EffectState
from runs.reconciling import keys
from runs.reconciling.files import Row
from runs.reconciling.tables import Table


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What the operator says about the file."""

    effect: str
    column: str
    by: str
    covers_from: datetime | None = None
    covers_to: datetime | None = None
    # How many rows the provider says that the export has.
    row_count: int | None = None
    # Without this, the operator answers for the file's being whole.
    check_whole: bool = False
    status_column: str = ""
    applied_statuses: Sequence[str] = ()
    excluded_statuses: Sequence[str] = ()
    result_column: str = ""
    result_fields: dict[str, str] = field(default_factory=dict)
    encoding: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Sent:
    """One effect, as our record has it."""

    id: UUID
    state: str
    # What its row would be known by. None if the argument is sealed, secret or erased.
    values: tuple[str, ...] | None
    key: Sequence[str] = ()
    was_sent: bool = True
    in_flight: bool = False
    is_undone: bool = False
    # A worker had the provider's answer, so we know of it without any file.
    was_answered: bool = False
    # A person said that an earlier send did not happen, perhaps on the word of this very file.
    was_written_off: bool = False
    # If it took effect, it did so between these. None if it was sent where we could not see.
    span: tuple[datetime, datetime] | None = None
    # A restore may have forgotten attempts, and the keys that they were sent under.
    has_lost_attempts: bool = False


@dataclass(slots=True)
class Found:
    """The numbers of the rows that have one value."""

    counted: list[int] = field(default_factory=list)
    excluded: list[int] = field(default_factory=list)
    # Their status is one that the operator has not explained.
    unclear: list[int] = field(default_factory=list)

    @property
    def all(self) -> list[int]:
        return sorted(self.counted + self.excluded + self.unclear)


@dataclass
class Matches:
    row_count: int = 0
    by_value: dict[str, Found] = field(default_factory=dict)
    # By number, the rows that may become an unknown effect's result.
    rows: dict[int, Row] = field(default_factory=dict)
    # For an unknown effect: a row that may be its own. 0 stands for the title, the header and the footer.
    suspects: dict[UUID, int] = field(default_factory=dict)
    # Values whose rows may be what damage made of another effect's value.
    contested: set[str] = field(default_factory=set)
    # The first row that could be anybody's, because its cell is destroyed or empty.
    destroyed_row: int | None = None
    nameless_row: int | None = None
    # Signs that pages were put together: a row that is there twice, and a header that is.
    repeated_row: int | None = None
    is_joined: bool = False

    def of(self, effect: Sent) -> Found:
        found = Found()
        for value in effect.values or ():
            if rows := self.by_value.get(value):
                found.counted += rows.counted
                found.excluded += rows.excluded
                found.unclear += rows.unclear
        return found


def match(table: Table, terms: Terms, effects: Sequence[Sent]) -> Matches:
    doubts = [effect for effect in effects if effect.state == EffectState.UNKNOWN]
    # An unknown effect comes last, so that it owns a value which it shares with one that was never sent.
    owners = {value: effect for effect in (*effects, *doubts) for value in effect.values or ()}
    lookout = _Lookout(doubts, terms.by)
    applied, excluded = _folded(terms.applied_statuses), _folded(terms.excluded_statuses)
    matches = Matches()
    # The columns that show the business key in every row of ours, and those that every nameless row fills.
    keyed, filled = set(table.columns) - {terms.column}, set(table.columns)
    seen: set[int] = set()
    for row in table.rows():
        matches.row_count += 1
        cell = keys.spelled(row.cells.get(terms.column, ""), terms.by)
        status = row.cells.get(terms.status_column, "").casefold()
        if cell and not matches.repeated_row:
            matches.repeated_row = row.number if (whole := hash(tuple(row.cells.values()))) in seen else None
            seen.add(whole)
        if owner := owners.get(cell):
            found = matches.by_value.setdefault(cell, Found())
            if terms.status_column and status in excluded:
                found.excluded.append(row.number)
            elif terms.status_column and status not in applied:
                found.unclear.append(row.number)
            else:
                found.counted.append(row.number)
                if owner.state == EffectState.UNKNOWN and len(found.counted) == 1:
                    matches.rows[row.number] = row
            keyed = {column for column in keyed if row.cells.get(column) in owner.key}
        elif keys.is_destroyed(cell):
            matches.destroyed_row = matches.destroyed_row or row.number
        elif not cell and not (terms.status_column and status in excluded):
            matches.nameless_row = matches.nameless_row or row.number
            filled = {name for name in filled if (own := row.cells.get(name)) and not keys.is_destroyed(own)}
        for effect_id in lookout.sees(cell, row.cells.values(), owner):
            matches.suspects.setdefault(effect_id, row.number)
    matches.is_joined = table.is_joined
    for text in table.margins:
        for effect_id in lookout.sees(text, [text], None):
            matches.suspects.setdefault(effect_id, 0)
    if matches.by_value and keyed & filled:
        # A row with no value, such as a refund made by hand, then says by itself whether it could be ours.
        matches.nameless_row = None
    if terms.by != keys.BY_KEY:
        matches.contested = _contested(effects, matches)
    return matches


class _Lookout:
    """Knows every form in which an unknown effect could appear without matching."""

    def __init__(self, doubts: Sequence[Sent], by: str) -> None:
        self._by_key = by == keys.BY_KEY
        self._by_form: dict[str, list[UUID]] = defaultdict(list)
        self._by_part: dict[str, list[UUID]] = defaultdict(list)
        for effect in doubts:
            for value in effect.values or ():
                for form in {value} | keys.could_become(value):
                    self._by_form[form].append(effect.id)
            for part in filter(None, {*effect.key, *(effect.values or ())}):
                for outline in keys.outlines(part):
                    self._by_part[outline].append(effect.id)

    def sees(self, cell: str, row: Collection[str], owner: Sent | None) -> list[UUID]:
        """Each form is reported once, so a thousand rows with one form cost no more than one."""
        is_ours = owner is not None
        is_whole_key = self._by_key and len(cell) == 32 and cell.isalnum()
        forms = keys.could_have_been(cell, is_ours=is_ours) if cell and not is_whole_key else set()
        if self._by_key and not is_ours:
            forms |= keys.idempotency_keys(" ".join(row))
        seen = []
        for form in self._by_form.keys() & forms:
            seen += (alike := self._by_form.pop(form))
            if owner and owner.id in alike:
                # Its own row is no suspect, but a later one with this form still would be.
                seen.remove(owner.id)
                self._by_form[form] = [owner.id]
        if not cell:
            texts = filter(None, {*row, *keys.words(" ".join(row))})
            parts = {outline for text in texts for outline in keys.outlines(text)}
            seen += [effect_id for part in parts for effect_id in self._by_part.pop(part, ())]
        return seen


def _contested(effects: Sequence[Sent], matches: Matches) -> set[str]:
    """A row with 7 may belong to the effect with 007, unless that one has a row of its own."""
    absent = {value for effect in effects if effect.was_sent for value in effect.values or ()}
    forms = {form for value in absent - matches.by_value.keys() for form in keys.could_become(value)}
    return {value for value in matches.by_value if keys.could_have_been(value, is_ours=True) & forms}


def _folded(statuses: Sequence[str]) -> set[str]:
    return {status.strip().casefold() for status in statuses}
