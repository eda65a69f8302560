"""Cursor pages: rows that arrive while a client reads never shift what it sees."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request

from core.api.fields import Name, Strict
from core.errors import Invalid

PAGE_ROWS = 100


class PageQuery(Strict):
    cursor = Name(500, required=False)
    limit = serializers.IntegerField(min_value=1, max_value=1000, default=PAGE_ROWS)


def page_of(
    request: Request, rows: QuerySet[Any], order: tuple[str, ...], limit: int
) -> tuple[list[Any], str | None]:
    """The rows of the page asked for, and the address of the next."""
    pager = CursorPagination()
    pager.ordering, pager.page_size = order, limit
    try:
        page = pager.paginate_queryset(rows, request)
    except (NotFound, ValidationError, ValueError, OverflowError):
        raise Invalid(
            "cursor", "Not a cursor from this list. Follow the `next` of an earlier page."
        ) from None
    return page or [], pager.get_next_link()
