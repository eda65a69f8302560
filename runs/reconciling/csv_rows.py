"""The rows of a CSV or TSV file, from between its title and its footer. Pure."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice

from core.text import counted, printable
from runs.reconciling import keys
from runs.reconciling.files import HEAD_ROWS, Row, Text, refusal, require_few

_DELIMITERS = [",", ";", "\t", "|"]
_SAMPLE_CHARS = 20_000
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|count)( (rows|records|amount))?\W*", re.IGNORECASE
)
_REMARK = re.compile(
    r"#\D|\W*(totals?|sum|count|generated|exported|created|printed|source|notes?|end of|report"
    r"|\d+ (rows?|records?|results?))(?![\w-])",
    re.IGNORECASE,
)


class CsvRows:
    def __init__(self, text: Text, head: list[str], column: str) -> None:
        # Late, so that a server which never reconciles does not hold it in memory.
        import clevercsv

        self._text = text
        self.is_joined = False
        if stated := re.match(r'"?sep=([,;:|\t])', head[0], re.IGNORECASE):
            self._delimiter = stated[1]
        else:
            dialect = clevercsv.Detector().detect("".join(head)[:_SAMPLE_CHARS], delimiters=_DELIMITERS)
            self._delimiter = (dialect and dialect.delimiter) or ","
        top = list(islice(self._records(), int(bool(stated)), HEAD_ROWS))
        if not top:
            raise refusal("the file is empty")
        filled = Counter(sum(map(bool, cells)) for _, cells in top)
        usual = max(filled, key=lambda count: (filled[count] * (count > 1), count))
        # A data frame's index has a column with no name.
        full = [row for row in top if sum(map(bool, row[1])) + (not row[1][0]) >= usual]
        self._header_line, self._header = next((row for row in top if column and column in row[1]), full[0])
        # A form would not bring a line break in a name back unchanged.
        self._header = [name.replace("\n", " ") for name in self._header]
        self.margins = {cell for line, cells in top if line <= self._header_line for cell in cells}
        self.columns = [name for name in self._header if name]
        require_few(self.columns)
        for name, count in Counter(self.columns).items():
            if count > 1:
                problem = f"{count} columns are named “{printable(name, 80)}”. Rename all but one"
                raise refusal(problem, self._header_line)

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Those that are not empty, each with the line that it starts on."""
        mark = re.escape(self._delimiter)
        padding = re.compile(rf'(?<=") +(?={mark}|$)')
        lines = (padding.sub("", line) if '" ' in line else line for line in self._text.lines())
        reader, line = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True), 1
        try:
            for record in reader:
                if any(cells := list(map(str.strip, record))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise refusal(
                "a quotation mark is not closed, so the file is damaged or cut short", line
            ) from None

    def __iter__(self) -> Iterator[Row]:
        header, width = self._header, len(self._header)
        named = max(place for place, name in enumerate(header) if name) + 1
        ends: deque[str] = deque(maxlen=HEAD_ROWS)
        for line, cells in self._body():
            if len(cells) < named or any(cells[width:]):
                has = f"the row has {counted(len(cells), 'cell')}, and the header has {width}"
                raise refusal(f"{has}. The file is cut short, or a cell lacks its quotation marks", line)
            if "\n" in "".join(cells) and any(self._holds_rows(cell) for cell in cells if "\n" in cell):
                raise refusal("a quotation mark is not closed, and has swallowed the rows below it", line)
            row = dict(zip(header, cells, strict=False))
            row.pop("", None)
            ends.append(cells[-1])
            yield Row(line, row, row)
        if ends and not self._text.ends_a_line and _is_cut(ends.pop(), ends):
            raise refusal("the last row seems cut short. If it is whole, add a line break after it", line)

    def _body(self) -> Iterator[tuple[int, list[str]]]:
        """What looks like a footer is one only if no ordinary row follows it."""
        footer: list[tuple[int, list[str]]] = []
        for line, cells in self._records():
            # Joined exports repeat their header.
            if line <= self._header_line or cells == self._header:
                self.is_joined |= line > self._header_line
                continue
            first, *others = filter(None, cells)
            is_bare = len(cells) < len(self.columns) or not others
            if len(self.columns) == 1 and keys.is_destroyed(first):
                # #VALUE! is no comment.
                is_bare = False
            if _TOTAL.fullmatch(first) or (is_bare and _REMARK.match(first)):
                footer.append((line, cells))
            else:
                yield from (row for row in footer if not row[1][0].startswith("#"))
                self.margins.update(cell for _, cells in footer for cell in cells)
                footer = []
                yield line, cells
        self.margins.update(cell for _, cells in footer for cell in cells)

    def _holds_rows(self, cell: str) -> bool:
        """Two stray quotation marks make one valid cell of everything between them."""
        if self._delimiter not in cell:
            return len(self._header) == 1
        first, *others = (line.count(self._delimiter) for line in cell.split("\n"))
        return first + others[-1] >= len(self._header) - 1 and (len(others) > 1 or min(first, *others) > 0)


def _is_cut(last: str, above: deque[str]) -> bool:
    """Whether the file's last cell is only the beginning of what its column holds."""
    if not above or any(len(cell) <= len(last) for cell in above):
        return False
    if last.isdecimal() and all(cell.isdecimal() for cell in above):
        return any(cell.startswith(last) for cell in above)
    outline, *others = (re.sub("[0-9a-f]", "0", cell) for cell in (last, *above))
    return any(other.startswith(outline) for other in others)
