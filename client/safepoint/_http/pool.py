"""Kept connections to the server, with TLS, directly or through a proxy."""

from http.client import HTTPException, HTTPResponse
from urllib.parse import quote, unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from safepoint._errors import UsageError
from safepoint._http.transport import Response

CONNECT_SECONDS = 5.0
# Only as many are opened as there are requests at once. urllib3 logs a warning for each that it cannot keep.
KEPT_CONNECTIONS = 128


class Pool:
    failures = (urllib3.exceptions.HTTPError, HTTPException, OSError)

    def __init__(self, url: str, headers: dict[str, str], proxy: str | None) -> None:
        self._url, self._headers = url, headers
        self._manager = _through(proxy) if proxy else urllib3.PoolManager(maxsize=KEPT_CONNECTIONS)
        self._manager.pool_classes_by_scheme = {"http": _PlainPool, "https": _SecurePool}

    def exchange(
        self, method: str, path: str, body: bytes | None, key: str | None, seconds: float
    ) -> Response:
        try:
            response = self._manager.urlopen(
                method,
                self._url + quote(path, safe="/?&=%+,:"),
                body=body,
                headers=self._headers | ({"Idempotency-Key": key} if key else {}),
                timeout=seconds,
                retries=False,
                redirect=False,
            )
        except self.failures:
            # Whatever cut this one off has likely cut off the others. Each would cost a timeout.
            self.close()
            raise
        headers = map(response.headers.get, ("Retry-After", "Location", "Server"))
        return Response(response.status, response.data, *headers)

    def close(self) -> None:
        self._manager.clear()


def _through(proxy: str) -> urllib3.PoolManager:
    parts = urlsplit(proxy)
    if parts.scheme not in ("http", "https"):
        raise UsageError(f"A {parts.scheme} proxy is not supported. Use an HTTP proxy, or set NO_PROXY.")
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    headers = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=KEPT_CONNECTIONS)


class _FinalResponse(HTTPResponse):
    def begin(self) -> None:
        super().begin()
        while self.status < 200:
            # http.client passes over only a 100. The real answer would be left for the next request to read.
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Plain(HTTPConnection):
    response_class = _FinalResponse

    def connect(self) -> None:
        """urllib3's own timeout for connecting also limits sending, which takes long for a large body."""
        seconds = self.timeout
        assert isinstance(seconds, int | float)
        self.timeout = min(CONNECT_SECONDS, seconds)
        super().connect()
        self.timeout = seconds
        self.sock.settimeout(seconds)


class _Secure(_Plain, HTTPSConnection):
    pass


class _PlainPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Plain


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _Secure
