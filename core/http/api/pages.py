"""Cursor pages: rows that arrive while a client reads never shift what it sees.

DRF's own cursor holds one column and an offset, which repeats rows when timestamps tie.
"""

from typing import Any

from django.core import signing
from django.db.models import Expression, Q, QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.utils.urls import replace_query_param

from core.errors import Invalid
from core.http.api.fields import Name, Strict
from core.http.limits import reads

PAGE_ROWS = 100


class PageQuery(Strict):
    cursor = Name(500, required=False)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=PAGE_ROWS)


def page_of(
    request: Request, rows: QuerySet[Any], order: tuple[str, ...], limit: int, weight: Expression | None
) -> tuple[list[Any], str | None]:
    """The rows of the page asked for, and the address of the next. `order` must leave no ties.

    Rows that have a `weight` make a shorter page if they are heavy.
    """
    rows = past_cursor(request, rows, order).order_by(*order)
    if weight is None:
        found = list(rows[: limit + 1])
        shown = page = found[:limit]
    else:
        found = list(reads.weighed(rows, weight, *(column.lstrip("-") for column in order))[: limit + 1])
        shown = list(next(reads.batches(found[:limit]), []))
        page = reads.load(rows, shown)
    if len(shown) == len(found):
        return page, None
    cursor = cursor_at(shown[-1], order, request.path)
    return page, replace_query_param(request.build_absolute_uri(), "cursor", cursor)


def past_cursor(request: Request, rows: QuerySet[Any], order: tuple[str, ...]) -> QuerySet[Any]:
    return past(rows, order, request.query_params.get("cursor"), request.path)


def cursor_at(row: object, order: tuple[str, ...], path: str) -> str:
    """It is good only for the list at that path."""
    return signing.dumps(place_of(row, order), salt=path)


def place_of(row: object, order: tuple[str, ...]) -> list[str]:
    return [str(getattr(row, column.lstrip("-"))) for column in order]


def past(rows: QuerySet[Any], order: tuple[str, ...], cursor: str | None, path: str) -> QuerySet[Any]:
    try:
        return rows.filter(after(order, signing.loads(cursor, salt=path))) if cursor else rows
    except signing.BadSignature:
        raise Invalid("cursor", "Not a cursor from this list. Follow an earlier page's `next`.") from None


def after(order: tuple[str, ...], values: list[str]) -> Q:
    name, way = order[0].lstrip("-"), "lt" if order[0].startswith("-") else "gt"
    beyond = Q(**{f"{name}__{way}": values[0]})
    if len(order) == 1:
        return beyond
    # The first condition is redundant, and lets the database start from the index.
    return Q(**{f"{name}__{way}e": values[0]}) & (beyond | after(order[1:], values[1:]))
