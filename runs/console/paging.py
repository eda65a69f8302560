"""Numbered pages of a list."""

from typing import Any

from django.db.models import QuerySet

PAGE_ROWS = 50


def numbered(rows: QuerySet[Any], number: int, name: str = "rows") -> dict[str, Any]:
    """Template context, with the page's rows under `name`."""
    start = (number - 1) * PAGE_ROWS
    found = list(rows[start : start + PAGE_ROWS + 1])
    return {name: found[:PAGE_ROWS], "number": number, "has_more": len(found) > PAGE_ROWS}
