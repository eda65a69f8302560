"""Whether a file could have lost an effect's row, or was made before there was one. Pure.

Pages get lost, and files get sorted and used again, while every row that remains looks right.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from datetime import datetime
from itertools import accumulate

from runs.reconciling.matching import Matches, Sent, Terms

# With fewer on each side, a file that is sorted by an id or an amount too often looks sorted by time.
ENCLOSING = 3

Span = tuple[datetime, datetime]
Rows = tuple[int, int]


class Wholeness:
    def __init__(self, effects: Iterable[Sent], matches: Matches, terms: Terms, read_at: datetime) -> None:
        """`effects` are those whose rows are surely their own."""
        self._matches, self._terms, self._read_at = matches, terms, read_at
        answered: list[tuple[Span, int]] = []
        unanswered: list[tuple[Span, int]] = []
        for effect in effects:
            if effect.span and len(rows := matches.of(effect).counted) == 1:
                (answered if effect.was_answered else unanswered).append((effect.span, rows[0]))
        self._newest = max((span[0] for span, _ in answered + unanswered), default=None)
        self._ends, self._rows_before = _gathered(sorted((span[1], row) for span, row in answered))
        starts, self._rows_after = _gathered(sorted(((s[0], row) for s, row in answered), reverse=True))
        self._starts = starts[::-1]
        in_place = [ends[0] < row < ends[1] for span, row in unanswered if (ends := self._rows_around(span))]
        # A file of answered calls alone is also what a filter or a sort by status leaves on its first page.
        self._is_in_order = bool(in_place) and all(in_place)

    def doubt(self, effect: Sent) -> str:
        """Why its having no row may be the file's fault, and what to do about that."""
        assert effect.span
        if cut := self._doubt_of_cut(effect.span):
            return cut
        if self.reaches_past(effect):
            return ""
        if effect.was_written_off:
            return (
                "The file has no call from after the second send, so it may be an earlier export. "
                "Export again once a later call has gone through, or decide on the run's page."
            )
        if self._terms.covers_to and self._terms.covers_to > self._read_at:
            return "The period ends in the future. End it at the moment when you exported the file."
        return ""

    def reaches_past(self, effect: Sent) -> bool:
        """Whether the file itself shows that it was made after the effect's settle time."""
        return bool(effect.span and self._newest and self._newest >= effect.span[1])

    def _doubt_of_cut(self, span: Span) -> str:
        if row := self._matches.repeated_row:
            return (
                f"Row {row} repeats an earlier row, so a page may be there twice and another missing. "
                "Export the file again, in one piece."
            )
        if self._terms.row_count is not None:
            return ""
        count = "Give the number of rows that the provider lists"
        if self._matches.is_joined:
            return f"The file is joined from several, and one may be missing. {count} for all of them."
        if not self._rows_around(span):
            return (
                f"The file may have been cut short. {count}, or export in order of time, "
                "from well before the outage until well after it."
            )
        if not self._is_in_order:
            return (
                "The file has no unanswered call in its place among the answered ones, so it may have been "
                f"cut short, sorted or filtered. {count}, with no filter."
            )
        return ""

    def _rows_around(self, span: Span) -> Rows | None:
        """The outermost rows of the calls that were answered before it and after it, unless those mingle."""
        before = bisect_right(self._ends, span[0])
        after = len(self._starts) - bisect_left(self._starts, span[1])
        if min(before, after) < ENCLOSING:
            return None
        upper, lower = sorted((self._rows_before[before - 1], self._rows_after[after - 1]))
        return (upper[0], lower[1]) if upper[1] < lower[0] else None


def _gathered(calls: list[tuple[datetime, int]]) -> tuple[list[datetime], list[Rows]]:
    """Their times, and at each the first and the last row of the calls so far."""
    rows = ((row, row) for _, row in calls)
    return [at for at, _ in calls], list(accumulate(rows, lambda a, b: (min(a[0], b[0]), max(a[1], b[1]))))
