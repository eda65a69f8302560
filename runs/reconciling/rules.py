"""What a provider's export proves about each effect. Pure.

A wrong "did not happen" sends the effect twice, so whatever falls short of proof stays unknown.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from uuid import UUID

from core.text import counted
from effects.choices import EffectState
from runs.reconciling import keys
from runs.reconciling.matching import Matches, Sent, Terms
from runs.reconciling.wholeness import Wholeness

_LISTED_ROWS = 5
_MAY_BE_OLD = (
    "The file has no later call, so only your word says that it reaches that far. "
    "Check when you exported it, for which period, and in which time zone."
)


class Proof(StrEnum):
    """In the order of a preview, where what needs the reader comes first."""

    CONTRADICTED = "contradicted"
    UNKNOWN = "unknown"
    NOT_APPLIED = "not_applied"
    APPLIED = "applied"


@dataclass(frozen=True)
class Verdict:
    effect_id: UUID
    outcome: Proof
    # It quotes nothing from the file, or from the effect's request.
    reason: str
    rows: Sequence[int] = ()
    # What the reader should know of the file, once for all the effects that it bears on.
    warning: str = ""


def named(rows: Sequence[int]) -> str:
    more = f" and {len(rows) - _LISTED_ROWS} more" if len(rows) > _LISTED_ROWS else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_LISTED_ROWS]))}{more}"


class Judge:
    def __init__(self, effects: Sequence[Sent], matches: Matches, terms: Terms, read_at: datetime) -> None:
        self._effects, self._matches, self._terms, self._read_at = effects, matches, terms, read_at
        sent = [effect for effect in effects if effect.was_sent]
        self._senders = Counter(value for effect in sent for value in effect.values or ())
        # Whatever period the operator gives, a file holds nothing that happened after it was uploaded.
        self._from, self._to = terms.covers_from, terms.covers_to and min(terms.covers_to, read_at)
        self._hidden = sum(effect.values is None and self._touches_period(effect) for effect in sent)
        self.missing = self._missing()
        self.objection = self._objection()
        # The row of one that was written off may be from its earlier send.
        own = (e for e in sent if not (e.was_written_off or self._doubt_of_value(e)))
        self._whole = Wholeness(own, matches, terms, read_at)

    def verdicts(self) -> list[Verdict]:
        """One for each effect that is in doubt, and for each that the file disputes."""
        return [verdict for effect in self._effects if (verdict := self._verdict(effect))]

    def _verdict(self, effect: Sent) -> Verdict | None:
        found = self._matches.of(effect)
        rows, doubt = sorted(found.counted), self._doubt_of_rows(effect)

        def verdict(outcome: Proof, reason: str, rows: Sequence[int] = (), warning: str = "") -> Verdict:
            return Verdict(effect.id, outcome, reason, rows, warning)

        if effect.in_flight or effect.state == EffectState.STARTED:
            return verdict(Proof.UNKNOWN, "A worker is sending it now, and will report how it went.")
        if len(rows) > 1 and not doubt:
            return verdict(
                Proof.CONTRADICTED, f"It has {len(rows)} rows, so it happened more than once.", rows
            )
        if rows and not doubt and effect.state == EffectState.NOT_APPLIED:
            return verdict(
                Proof.CONTRADICTED, "It has a row, though our record says it did not happen.", rows
            )
        if effect.state != EffectState.UNKNOWN:
            return None
        if doubt := self._doubt_of_value(effect) or (doubt if rows else ""):
            return verdict(Proof.UNKNOWN, doubt, found.all)
        if found.unclear:
            reason = "It has a row whose status you have neither counted nor excluded."
            return verdict(Proof.UNKNOWN, reason, found.unclear)
        if rows:
            return verdict(Proof.APPLIED, "It has one row.", rows)
        if doubt := self._doubt_of_absence(effect):
            return verdict(Proof.UNKNOWN, doubt, found.excluded)
        warning = self._whole.doubt(effect)
        # A script that is run twice must not write off the second send on the word of the same file.
        is_strict = self._terms.check_whole or self._terms.row_count is not None or effect.was_written_off
        if warning and is_strict:
            reason = f"No row counts for it, but that proves nothing. {warning}"
            return verdict(Proof.UNKNOWN, reason, found.excluded, warning)
        if not (warning or self._whole.reaches_past(effect)):
            warning = _MAY_BE_OLD
        absent = "Its status is one that you excluded" if found.excluded else "It has no row"
        reason = f"{absent}, and the file covers its send and its settle time."
        return verdict(Proof.NOT_APPLIED, reason, found.excluded, warning)

    def _doubt_of_value(self, effect: Sent) -> str:
        if effect.values is None:
            return "Its argument is sealed, secret, erased or absent. Match by the idempotency key instead."
        if not effect.values:
            return "Its argument is empty, or is not a single text or number."
        if others := max(self._senders[value] for value in effect.values) - effect.was_sent:
            return (
                f"It shares its argument with {counted(others, 'other effect')}, so no row is surely its own."
            )
        return ""

    def _doubt_of_rows(self, effect: Sent) -> str:
        if doubt := self._doubt_of_value(effect):
            return doubt
        if self._matches.contested.intersection(effect.values or ()):
            return "Its row may belong to another effect, whose argument a spreadsheet would turn into this."
        if self._hidden:
            return f"Its row may belong to {counted(self._hidden, 'effect')} whose argument we cannot read."
        return ""

    def _doubt_of_absence(self, effect: Sent) -> str:
        if (suspect := self._matches.suspects.get(effect.id)) is not None:
            where = f"Row {suspect}" if suspect else "A line above or below the table"
            return f"{where} may be its own, with the value changed, cut short or in another column."
        if self.objection:
            return f"No row counts for it, but that proves nothing. {self.objection}"
        assert self._from
        assert self._to
        if effect.span is None or (effect.has_lost_attempts and self._terms.by == keys.BY_KEY):
            return "It was imported or restored, so we do not know every time and key that it was sent with."
        sent_at, settles_at = effect.span
        if sent_at < self._from:
            return f"It was sent at {_clock(sent_at)}, before the period that the file covers."
        if settles_at > self._read_at:
            return f"It could still arrive until {_clock(settles_at)}. Export the file again after that."
        if settles_at > self._to:
            return f"It could arrive until {_clock(settles_at)}, after the period that the file covers."
        return ""

    def _objection(self) -> str:
        """Why this file cannot show that anything did not happen."""
        matches = self._matches
        if not (self._from and self._to):
            return "You have not given the period that the file covers."
        if matches.destroyed_row:
            return (
                f"A spreadsheet has destroyed the value in row {matches.destroyed_row}, as in 1.23E+19. "
                "Use the file as the provider gave it."
            )
        if not any(matches.of(effect).all for effect in self._effects if self._touches_period(effect)):
            return (
                "No effect of that period matches a row. Check the account, the column and the time zone, "
                "or export a longer period."
            )
        if self.missing:
            lacks = counted(self.missing, "effect")
            return (
                f"The file is not complete: it lacks {lacks} that we know happened in that period. "
                "Check the period and its time zone, and export every page, with no filter."
            )
        if matches.nameless_row:
            return f"Row {matches.nameless_row} has nothing in the column, and could be any effect's."
        if (listed := self._terms.row_count) is None or listed == matches.row_count:
            return ""
        # The file's own count is not named, because a tired reader would type that in.
        if matches.row_count < listed:
            return (
                f"It has fewer rows than the {listed} that the provider lists, so it is cut short or one "
                "page of several. Export it again, with every page."
            )
        return f"It has more rows than the {listed} that you gave. Give the provider's total for all pages."

    def _missing(self) -> int:
        """How many effects that surely happened within the period have no row."""
        taken: Counter[tuple[str, ...] | None] = Counter()
        missing = 0
        for effect in self._effects:
            if effect.state == EffectState.APPLIED and self._is_within_period(effect):
                found = self._matches.of(effect)
                # The provider may list what was undone as cancelled.
                rows = len(found.counted) + len(found.unclear) + len(found.excluded) * effect.is_undone
                taken[effect.values] += 1
                missing += taken[effect.values] > rows
        return missing

    def _is_within_period(self, effect: Sent) -> bool:
        if not (self._from and self._to and effect.span):
            return False
        return self._from <= effect.span[0] and effect.span[1] <= self._to

    def _touches_period(self, effect: Sent) -> bool:
        if not (self._from and self._to and effect.span):
            return True
        return self._from <= effect.span[1] and effect.span[0] <= self._to


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
