"""Text for a terminal. Agents choose much of it, so nothing in it may act as a control or start a line."""

import json
import unicodedata
from collections.abc import Iterable, Sequence


def plain(value: object) -> str:
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def as_json(value: object) -> str:
    """In ASCII, which leaves no control character unescaped."""
    return json.dumps(value, indent=2)


def table(rows: Iterable[Sequence[object]], indent: str = "") -> str:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in list(zip(*cells, strict=True))[:-1]]
    lines = []
    for *first, last in cells:
        padded = [cell + " " * (width - _width(cell)) for cell, width in zip(first, widths, strict=True)]
        lines.append((indent + "  ".join([*padded, last])).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + wide - sum(bool(unicodedata.combining(c)) for c in text)
