"""A provider's export as columns and rows, however it was saved. Pure.

A row that is lost here would be taken for a call that never arrived, so whatever is unclear is refused.
"""

import re
from collections.abc import Iterator
from itertools import islice

from core.text import printable
from runs.reconciling.csv_rows import CsvRows
from runs.reconciling.files import HEAD_ROWS, MOST_ROWS, Row, Text, refusal
from runs.reconciling.json_rows import JsonRows


class Table:
    """Rows are parsed afresh for each pass, because all of them at once take ten times the file's memory."""

    def __init__(self, raw: bytes, *, encoding: str = "", column: str = "") -> None:
        """`column` is one that the header must have, which tells it from a title."""
        text = Text(raw, encoding)
        self._rows: CsvRows | JsonRows
        head = list(islice((line for line in text.lines() if line.strip()), HEAD_ROWS))
        if not head:
            raise refusal("the file is empty")
        if re.match(r'\s*(\{|\[\s*([\[{"\]\d]|$))', head[0]):
            self._rows = JsonRows(text, head)
        elif len(head) > 1 and re.match(r'\s*([\[{]\s*$|\[?\{")', head[1]):
            raise refusal("the file has a line of text above its JSON. Remove that line")
        elif head[0].lstrip().startswith("<"):
            raise refusal("this is HTML or XML, such as a sign-in page. Export CSV or JSON")
        else:
            self._rows = CsvRows(text, head, column)
        self.encoding, self.columns = text.encoding, self._rows.columns
        # The text of the title, the header and the footer. Whole after one pass.
        self.margins = self._rows.margins
        if any(printable(name) != name for name in self.columns):
            raise refusal("a column's name has a character that is not text")

    @property
    def is_joined(self) -> bool:
        """Whether it repeats its header. Known after one pass."""
        return isinstance(self._rows, CsvRows) and self._rows.is_joined

    def rows(self) -> Iterator[Row]:
        for count, row in enumerate(self._rows):
            if count == MOST_ROWS:
                raise refusal(f"the file has more than the limit of {MOST_ROWS:,} rows")
            yield row
