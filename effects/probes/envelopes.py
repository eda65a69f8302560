"""Reads what APIs wrap around their data: signs of another page, or of an error behind a 200. Pure.

These are guesses from common names. A wrong guess only makes a check fail, and never settles anything.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NEXT_LINK = re.compile(r"""rel\s*=\s*("[^"]*|'[^']*)?\bnext\b""", re.IGNORECASE)
_MORE = re.compile(
    r"(has|is)?(more|next|truncated|incomplete)"
    r"(pages?|results|items|records|cursor|token|link|url|uri|offset|marker|key|start|id)*"
    r"|odatanextlink|cursor|after|continue|continuation(token)?|pagetoken|lastevaluatedkey"
)
_LAST = re.compile(r"done|(is)?last(page)?")
_ITEM_COUNT = re.compile(r"(odata)?count|total(count|results|size|items|elements|records|entries|hits)?")
_PAGE_COUNT = re.compile(r"(total|num)?pages|pagecount|lastpage")
_SIDE_NOTES = re.compile(r"(response)?meta(data)?|pag(e|es|ing|ination|einfo)|links?|cursors?|(result)?info")
_LISTS = re.compile(r"data|results?|items|values?|records|entries|hits|edges|nodes|content")
_PAGE_SIZE = re.compile(r"[?&](?:limit|per_?page|page_?size|max_?results|\$top)=(\d{1,9})\b", re.IGNORECASE)
_ALL_WELL = re.compile(r"ok|success|found|exists")


def more_in_headers(headers: Mapping[str, str], length: int | None) -> str | None:
    """The header that says that a list of this length goes on."""
    for name, value in headers.items():
        word = _word(name).removeprefix("x").removeprefix("pagination").removeprefix("wp")
        if word == "link" and _NEXT_LINK.search(value):
            return "Link"
        said = int(value) if value.isdecimal() and len(value) < 20 else value
        if _says_more(word, False if value.lower() == "false" else said, length):
            return name
    return None


def more_in_fields(holder: Any, length: int | None) -> str | None:
    """The field around a list which says that it goes on. Without `length`, totals are ignored."""
    if not isinstance(holder, dict):
        return None
    for name, value in _fields(holder):
        word = _word(name)
        # The total of something with an id of its own, such as an order, is not a count of its list.
        is_own = "id" in holder and word in ("total", "count")
        if not is_own and _says_more(word, value, length):
            return name
    return None


def fills_page(url: str, length: int) -> bool:
    return any(length >= int(size) for size in _PAGE_SIZE.findall(url))


def trouble(document: Any) -> str | None:
    """The field with which a successful response says that it failed."""
    for name, value in document.items() if isinstance(document, dict) else ():
        word = _word(name)
        if (word in ("error", "errors", "timedout") and value) or (
            _ALL_WELL.fullmatch(word) and value is False
        ):
            return str(name)
    return None


def wraps_nothing(value: Any) -> bool:
    """Whether this looks like the wrapping of an empty list, and not like a record."""
    if not isinstance(value, dict) or "id" in value:
        return False
    empty = [name for name, inner in value.items() if inner in ([], {}, None)]
    lists = [inner for inner in value.values() if isinstance(inner, list)]
    return (
        len(empty) == len(value)
        or any(_LISTS.fullmatch(_word(name)) for name in empty)
        or (bool(lists) and not any(lists))
    )


def _says_more(word: str, value: Any, length: int | None) -> bool:
    if _MORE.fullmatch(word):
        return bool(value)
    if value is False:
        return bool(_LAST.fullmatch(word))
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if length is None or type(value) is not int:
        return False
    return bool(
        (_ITEM_COUNT.fullmatch(word) and value > length) or (_PAGE_COUNT.fullmatch(word) and value > 1)
    )


def _fields(holder: dict[str, Any], depth: int = 2) -> Iterator[tuple[str, Any]]:
    for name, value in holder.items():
        if isinstance(value, dict) and _SIDE_NOTES.fullmatch(_word(name)):
            yield from _fields(value, depth - 1) if depth else ()
        elif isinstance(value, list) and _word(name) == "links":
            yield from ((str(link.get("rel")), True) for link in value if isinstance(link, dict))
        else:
            yield name, value


def _word(name: str) -> str:
    return re.sub("[^a-z]", "", name[:100].lower())
