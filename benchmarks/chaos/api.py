"""A person's side of the REST API, which waits out outages."""

import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import urllib3

_OUTAGE_SECONDS = 120


class Refused(Exception):
    """A 409, or a 404 from a database that has forgotten something."""


class Api:
    def __init__(self, url: str, token: str) -> None:
        self._url = f"{url}/person/api/v1"
        self._token = token
        self._http = urllib3.PoolManager(retries=False, timeout=90, maxsize=4)

    def get(self, path: str) -> Any:
        return self._send("GET", path, None, {})

    def post(self, path: str, **body: object) -> Any:
        return self._send("POST", path, body, {"Idempotency-Key": uuid.uuid4().hex})

    def each(self, path: str, query: str = "") -> Iterator[Any]:
        query = f"limit=1000&{query}"
        while query:
            page = self.get(f"{path}?{query}")
            yield from page["results"]
            query = urlsplit(page["next"] or "").query

    def _send(self, method: str, path: str, body: object, headers: dict[str, str]) -> Any:
        headers = headers | {"Authorization": f"Bearer {self._token}"}
        deadline = time.monotonic() + _OUTAGE_SECONDS
        while True:
            response = self._http.request(method, self._url + path, json=body, headers=headers)
            if response.status == 200:
                return response.json()
            if response.status in (404, 409):
                raise Refused(response.json()["code"])
            if (response.status < 500 and response.status != 429) or time.monotonic() > deadline:
                raise RuntimeError(f"{method} {path} answered {response.status}: {response.data[:500]!r}")
            time.sleep(0.2)
