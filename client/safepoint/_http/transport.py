"""One HTTP exchange with the server: its address, its token, and the way there."""

import ipaddress
import os
import re
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from safepoint._errors import UsageError
from safepoint._version import VERSION

if TYPE_CHECKING:
    from safepoint._http.pool import Pool

# A bare IPv6 address has colons of its own, so only one in brackets or with a prefix length can have a port.
_WITH_PORT = re.compile(r"([^:]*|.*\]|.*/\d+):(\d{1,5})")


class NoReply(Exception):
    """The request may or may not have arrived."""

    def __init__(self, reason: str, *, lasting: bool = False) -> None:
        super().__init__(reason)
        self.lasting = lasting


class Response(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None = None
    location: str | None = None
    server: str | None = None


class Transport:
    def __init__(self, url: str, token: str) -> None:
        self.url = _checked_url(url)
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise UsageError("The token has characters that no token has. Check SAFEPOINT_TOKEN.")
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json",
            "Content-Type": "application/json",
            "User-Agent": f"safepoint-python/{VERSION}",
        }
        self._lines: dict[int, Pool] = {}

    def exchange(
        self, method: str, path: str, body: bytes | None, idempotency_key: str | None, timeout_seconds: float
    ) -> Response:
        # By process: a forked child that shared its parent's sockets would read the parent's replies.
        pid = os.getpid()
        lines = self._lines.get(pid) or self._lines.setdefault(pid, self._new_lines())
        try:
            return lines.exchange(method, f"/api/v1{path}", body, idempotency_key, timeout_seconds)
        except lines.failures as error:
            reason = str(error.__cause__ or error)
            raise NoReply(reason, lasting="CERTIFICATE_VERIFY_FAILED" in reason) from error

    def is_like(self, other: "Transport") -> bool:
        """Whether it reaches the same server with the same token."""
        return (self.url, self._headers) == (other.url, other._headers)

    def close(self) -> None:
        if lines := self._lines.pop(os.getpid(), None):
            lines.close()

    def _new_lines(self) -> "Pool":
        # urllib3 takes as long to import as the rest of the client.
        from safepoint._http.pool import Pool

        return Pool(self.url, self._headers, proxy_for(self.url))


def proxy_for(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY and NO_PROXY choose. Loopback never has one."""
    parts = urlsplit(url)
    if _is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(parts.scheme)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    # Both spellings count, so that neither can hide a host that the other keeps from the proxy.
    listed = " ".join(os.environ.get(name, "") for name in ("no_proxy", "NO_PROXY")).replace(",", " ")
    if not proxy or any(_covers(entry, parts.hostname or "", port) for entry in listed.lower().split()):
        return None
    # macOS and Windows keep exceptions of their own.
    if proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY names this server. No name is looked up."""
    if with_port := _WITH_PORT.fullmatch(entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    entry = entry.replace("[", "").replace("]", "")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        name, host = entry.removeprefix("*.").strip("."), host.rstrip(".")
        return bool(name) and (fnmatchcase(host, name) or host.endswith(f".{name}"))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or parts.username or " " in url:
        raise UsageError("The server's address must look like https://host[:port]. Check SAFEPOINT_URL.")
    return url.rstrip("/").removesuffix("/api/v1")
