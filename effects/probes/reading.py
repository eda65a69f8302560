"""What a response proves about an effect or a premise. Pure. When in doubt, it proves nothing."""

import json
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any, NoReturn

from jsonpath_rfc9535 import JSONPathError, JSONPathNode

from core.outbound import Response
from core.payloads import NULL, Payload
from effects.models import Probe
from effects.probes import envelopes, selection
from effects.probes.words import PAGING_AUTO, PAGING_NONE, Inconclusive

NESTING = 100


def effect_result(probe: Probe, params: Mapping[str, str], response: Response) -> Payload | None:
    """The effect as the provider has it, or None if it is certainly not there."""
    if _is_absent_by_status(probe, response):
        return None
    page = _Page(probe, params, response)
    found = [node for node in page.matches if node.value]
    if found:
        node = found[0]
        if node.parent is None and (sign := envelopes.trouble(node.value)):
            raise Inconclusive(f"The answer reports a failure in its field {sign!r}.")
        if not any(isinstance(step, int) for step in node.location) and envelopes.wraps_nothing(node.value):
            raise Inconclusive(
                "What was selected looks like the wrapping of an empty list. Select inside it."
            )
        return page.exactly(node)
    for node in page.matches:
        if node.value != [] and (word := json.dumps(node.value)) not in probe.absent:
            raise Inconclusive(f"The answer is {word}, which this probe does not count as absent.")
    page.require_absence(page.matches or page.searched)
    return None


def premise_value(probe: Probe, params: Mapping[str, str], response: Response) -> Payload:
    """Something that is certainly gone has the value null."""
    if _is_absent_by_status(probe, response):
        return NULL
    if probe.etag:
        if not (etag := response.headers.get("ETag")):
            raise Inconclusive("The answer has no ETag header.")
        return Payload.of(etag)
    page = _Page(probe, params, response)
    if not page.matches:
        page.require_absence(page.searched)
        return NULL
    if len(page.matches) > 1:
        raise Inconclusive(f"The JSONPath matches {len(page.matches)} values, and a premise needs one.")
    [node] = page.matches
    inside = node.value.values() if isinstance(node.value, dict) else [node.value]
    if any(isinstance(value, list) for value in inside):
        page.require_whole(node)
    return page.exactly(node)


def same_etag(recorded: Any, seen: Any) -> bool:
    """Proxies weaken an ETag when they compress, and some clients drop its quotes."""
    if not (isinstance(recorded, str) and isinstance(seen, str)):
        return False
    return recorded.removeprefix("W/").strip('"') == seen.removeprefix("W/").strip('"')


def _is_absent_by_status(probe: Probe, response: Response) -> bool:
    if str(response.status) in probe.absent:
        _require_uncached(response)
        return True
    # 202 is not an answer yet, and 206 is part of one.
    if response.status not in (HTTPStatus.OK, HTTPStatus.NON_AUTHORITATIVE_INFORMATION):
        redirect = " Redirects are not followed." if 300 <= response.status < 400 else ""
        raise Inconclusive(f"The target answered with the status {response.status}.{redirect}")
    return False


def _require_uncached(response: Response) -> None:
    if response.headers.get("Age", "0").strip() != "0":
        raise Inconclusive("The answer came from a cache, and may be older than what was looked for.")


class _Page:
    """One JSON answer, and what the probe's path makes of it."""

    def __init__(self, probe: Probe, params: Mapping[str, str], response: Response) -> None:
        self._probe, self._params, self._response = probe, params, response
        self._document = _parsed(response.body)
        try:
            chosen = selection.select(selection.compiled(probe.select, params), self._document)
        except JSONPathError as error:
            raise Inconclusive(f"The JSONPath cannot be applied: {error}.") from None
        self.matches, self.searched = chosen.matches, chosen.searched

    def exactly(self, node: JSONPathNode) -> Payload:
        """The path needs floats to compare with, but what is kept must not be rounded."""
        value = Payload(self._response.body).load()
        for step in node.location:
            value = value[step]
        return Payload.of_loaded(value)

    def require_absence(self, places: list[JSONPathNode]) -> None:
        _require_uncached(self._response)
        if sign := envelopes.trouble(self._document):
            raise Inconclusive(f"The answer reports a failure in its field {sign!r}.")
        self.require_whole(*places)
        longest = max(len(place.value) if isinstance(place.value, list) else 0 for place in places)
        if self._probe.paging == PAGING_AUTO and envelopes.fills_page(self._probe.url, longest):
            raise Inconclusive("The list is as long as the URL allows, so it may be unfinished.")

    def require_whole(self, *places: JSONPathNode) -> None:
        paging = self._probe.paging
        if paging == PAGING_NONE:
            return
        if paging == PAGING_AUTO:
            sign = next(filter(None, self._signs_of_more(places)), None)
        else:
            marks = selection.compiled(paging, self._params).find(self._document).values()
            if not marks:
                raise Inconclusive("The probe's `paging` matches nothing, so the list may have more pages.")
            sign = paging if any(marks) else None
        if sign:
            raise Inconclusive(f"Going by {sign[:100]!r}, the list is unfinished. If not, set `paging`.")

    def _signs_of_more(self, places: tuple[JSONPathNode, ...]) -> Iterator[str | None]:
        # The lists that hold a searched one can go on as well.
        seen: set[int] = set()
        for place in places:
            node: JSONPathNode | None = place
            length = None
            while node is not None and id(node) not in seen:
                seen.add(id(node))
                length = len(node.value) if isinstance(node.value, list) else length
                yield envelopes.more_in_fields(node.value, length)
                if node.parent is None:
                    yield envelopes.more_in_headers(self._response.headers, length)
                node = node.parent


def _parsed(body: bytes) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    too_deep = Inconclusive(f"The answer is nested deeper than {NESTING} levels.")
    try:
        document = json.loads(body, parse_constant=refuse)
    except ValueError:
        raise Inconclusive("The answer is not JSON.") from None
    except RecursionError:
        raise too_deep from None
    level = [document]
    for _ in range(NESTING + 1):
        holders = [item for item in level if isinstance(item, dict | list)]
        level = [inner for item in holders for inner in (item.values() if isinstance(item, dict) else item)]
    if level:
        raise too_deep
    return document
