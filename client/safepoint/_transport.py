"""One HTTP exchange with the server: connections, TLS and proxies."""

import ipaddress
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from safepoint._errors import UsageError
from safepoint._version import VERSION

if TYPE_CHECKING:
    import urllib3

_CONNECT_SECONDS = 5.0
_KEPT_CONNECTIONS = 32


class NoReply(Exception):
    """The request may or may not have arrived."""

    def __init__(self, reason: str, *, lasting: bool = False) -> None:
        super().__init__(reason)
        self.lasting = lasting


@dataclass(frozen=True)
class Response:
    status: int
    body: bytes
    retry_after: str | None
    location: str | None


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
        self._pools: dict[int, urllib3.PoolManager] = {}

    def exchange(
        self, method: str, path: str, body: bytes | None, idempotency_key: str | None, timeout_seconds: float
    ) -> Response:
        import urllib3

        headers = self._headers | ({"Idempotency-Key": idempotency_key} if idempotency_key else {})
        timeout = urllib3.Timeout(connect=min(_CONNECT_SECONDS, timeout_seconds), read=timeout_seconds)
        try:
            response = self._pool().urlopen(
                method,
                f"{self.url}/api/v1{path}",
                body=body,
                headers=headers,
                timeout=timeout,
                retries=False,
                redirect=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            reason = str(error.__cause__ or error)
            raise NoReply(reason, lasting="CERTIFICATE_VERIFY_FAILED" in reason) from error
        found = response.headers
        return Response(response.status, response.data, found.get("Retry-After"), found.get("Location"))

    def close(self) -> None:
        if pool := self._pools.pop(os.getpid(), None):
            pool.clear()

    def _pool(self) -> "urllib3.PoolManager":
        # By process: a forked child that shared its parent's sockets would read the parent's replies.
        pid = os.getpid()
        return self._pools.get(pid) or self._pools.setdefault(pid, _new_pool(self.url))


def proxy_for(url: str) -> str | None:
    """The proxy that HTTP_PROXY, HTTPS_PROXY and NO_PROXY choose. Loopback never has one."""
    parts = urlsplit(url)
    if _is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _new_pool(url: str) -> "urllib3.PoolManager":
    import urllib3

    proxy = proxy_for(url)
    if proxy is None:
        return urllib3.PoolManager(maxsize=_KEPT_CONNECTIONS)
    parts = urlsplit(proxy)
    if parts.scheme not in ("http", "https"):
        raise UsageError(f"A {parts.scheme} proxy is not supported. Use an HTTP proxy, or set NO_PROXY.")
    login = f"{unquote(parts.username)}:{unquote(parts.password or '')}" if parts.username else None
    headers = urllib3.make_headers(proxy_basic_auth=login)
    return urllib3.ProxyManager(proxy, proxy_headers=headers, maxsize=_KEPT_CONNECTIONS)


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
