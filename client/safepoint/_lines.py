"""Kept connections to the server, with TLS, directly or through a proxy."""

import io
import re
import socket
import weakref
from contextlib import suppress
from functools import lru_cache, partial
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util import parse_url

from safepoint._errors import UsageError
from safepoint._transport import Response

CONNECT_SECONDS = 5.0
KEPT_CONNECTIONS = 32

_FAILURES = (urllib3.exceptions.HTTPError, HTTPException, OSError)
_CUT_OFF, _NONE_IDLE = suppress(BrokenPipeError, ConnectionResetError), suppress(IndexError)
_quoted = lru_cache(64)(partial(quote, safe="/?&=%+,:"))
_FIRST_BYTES = 16 * 1024
_USUAL = re.compile(rb"HTTP/1\.1 200 [^\r\n]*+(?:\r\n[^\r\n]++)+")
_UNUSUAL = re.compile(rb"\n(?:transfer-encoding:|connection:(?! keep-alive\r))")


class Proxied:
    failures = _FAILURES

    def __init__(self, url: str, headers: dict[str, str], proxy: str) -> None:
        parts = urlsplit(proxy)
        if parts.scheme not in ("http", "https"):
            raise UsageError(f"A {parts.scheme} proxy is not supported. Use an HTTP proxy, or set NO_PROXY.")
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
        for_proxy = urllib3.make_headers(proxy_basic_auth=login)
        self._url, self._headers = url, headers
        self._pool = urllib3.ProxyManager(proxy, proxy_headers=for_proxy, maxsize=KEPT_CONNECTIONS)

    def exchange(
        self, method: str, path: str, body: bytes | None, key: str | None, seconds: float
    ) -> Response:
        response = self._pool.urlopen(
            method,
            self._url + path,
            body=body,
            headers=self._headers | ({"Idempotency-Key": key} if key else {}),
            timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, seconds), read=seconds),
            retries=False,
            redirect=False,
        )
        found = response.headers
        return Response(response.status, response.data, found.get("Retry-After"), found.get("Location"))

    def close(self) -> None:
        self._pool.clear()


class Direct:
    """urllib3 connects, and http.client reads any answer but the usual one.

    Going through both for every request would cost an agent more than the server's commit does.
    """

    failures = _FAILURES

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._idle: list[HTTPConnection] = []
        weakref.finalize(self, _close_all, self._idle)
        self._url = parse_url(url)
        fixed = {"Host": self._url.netloc, "Accept-Encoding": "identity", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in fixed.items())

    def exchange(
        self, method: str, path: str, body: bytes | None, key: str | None, seconds: float
    ) -> Response:
        head = f"{method} {self._url.path or ''}{_quoted(path)} HTTP/1.1\r\n{self._headers}"
        head += "" if body is None else f"Content-Length: {len(body)}\r\n"
        head += f"Idempotency-Key: {key}\r\n\r\n" if key else "\r\n"
        line, is_reusable = self._take(min(CONNECT_SECONDS, seconds)), False
        try:
            line.sock.settimeout(seconds)
            # A server may refuse a request, and say why, before it has read all of it.
            with _CUT_OFF:
                line.sock.sendall(head.encode() + (body or b""))
            answer, is_reusable = _read(line.sock)
            return answer
        except _FAILURES:
            # Whatever cut this one off has likely cut off the others. Each would cost a timeout.
            self.close()
            raise
        finally:
            if is_reusable and len(self._idle) < KEPT_CONNECTIONS:
                self._idle.append(line)
            else:
                line.close()

    def close(self) -> None:
        _close_all(self._idle)

    def _take(self, timeout_seconds: float) -> HTTPConnection:
        with _NONE_IDLE:
            while not (line := self._idle.pop()).is_connected:
                line.close()
            return line
        kind = HTTPSConnection if self._url.scheme == "https" else HTTPConnection
        host, port = (self._url.host or "").strip("[]"), self._url.port or kind.default_port
        line = kind(host, port, timeout=timeout_seconds)
        try:
            line.connect()
        except BaseException:
            line.close()
            raise
        return line


def _close_all(idle: list[HTTPConnection]) -> None:
    with _NONE_IDLE:
        while True:
            idle.pop().close()


def _read(sock: socket.socket) -> tuple[Response, bool]:
    """The answer, and whether the connection can take another request."""
    begun = sock.recv(_FIRST_BYTES)
    head, _, body = begun.partition(b"\r\n\r\n")
    if _USUAL.fullmatch(head):
        lines = head.lower() + b"\r"
        if body and b"\ncontent-length: %d\r" % len(body) in lines and not _UNUSUAL.search(lines):
            return Response(200, body), True
    with HTTPResponse(_Resumed(begun, sock)) as response:  # type: ignore[arg-type]
        response.begin()
        while response.status < 200:
            # http.client passes over only a 100. The real answer would be left for the next request to read.
            response.headers = None  # type: ignore[assignment]
            response.begin()
        hints = response.getheader("Retry-After"), response.getheader("Location")
        return Response(response.status, response.read(), *hints), not response.will_close


class _Resumed(io.RawIOBase):
    """A socket as http.client reads it, with what was already taken from it put back."""

    def __init__(self, begun: bytes, sock: socket.socket) -> None:
        self._begun, self._sock = io.BytesIO(begun), sock

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._begun.readinto(buffer) or self._sock.recv_into(buffer)
