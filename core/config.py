"""Reads the SAFEPOINT_* variables, and keeps the data folder."""

import hmac
import os
import secrets
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import platformdirs
from django.core.exceptions import ImproperlyConfigured

from core import disk

DEFAULT_PORT = 8400
# Without these, a thread would wait for hours on a database whose machine has vanished.
_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 20_000,
}


def assets_dir() -> Path:
    """Templates, static files and examples are inside this package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package if (package / "templates").is_dir() else package.parent


def data_dir() -> Path:
    named = os.environ.get("SAFEPOINT_DATA_DIR")
    path = Path(named).expanduser().absolute() if named else platformdirs.user_data_path("safepoint")
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot make the data folder {path}: {error.strerror}.") from None
    return path


def secret_key(folder: Path) -> str:
    if key := os.environ.get("SAFEPOINT_SECRET_KEY", "").strip():
        if len(key) < 50 or len(set(key)) < 5:
            raise ImproperlyConfigured(
                "SAFEPOINT_SECRET_KEY must be at least 50 random characters, as from `openssl rand -hex 32`."
            )
        return key
    path = folder / "secret-key"
    try:
        if not path.exists():
            _write_once(path, secrets.token_urlsafe(48))
        return path.read_text().strip()
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use the secret key at {path}: {error.strerror}.") from None


def _write_once(path: Path, text: str) -> None:
    # Linking a finished file lets racing first starts agree on one key, and never exposes half of one.
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        disk.sync(Path(draft.name))
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    disk.sync(path.parent)


def database(folder: Path) -> dict[str, Any]:
    url = os.environ.get("SAFEPOINT_DATABASE_URL")
    if not url:
        if (folder / "moved").exists():
            raise ImproperlyConfigured(
                f"The database in {folder} was moved to PostgreSQL. Set SAFEPOINT_DATABASE_URL."
            )
        path = folder / "safepoint.sqlite3"
        # SQLite would create it, and its journals, readable by everyone.
        if not path.exists():
            path.touch(mode=0o600)
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": path,
            "CONN_MAX_AGE": None,
            "OPTIONS": {
                "init_command": f"{disk.SQLITE_SYNC}; PRAGMA journal_mode=WAL",
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
            },
        }
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("SAFEPOINT_DATABASE_URL must start with postgresql://.")
    try:
        settings = dict(dj_database_url.parse(url, conn_max_age=600, conn_health_checks=True))
    except ValueError:
        raise ImproperlyConfigured("SAFEPOINT_DATABASE_URL is not a valid URL.") from None
    options: Any = settings.get("OPTIONS") or {}
    return {**settings, "OPTIONS": {**_PATIENCE, **options}}


def broker(folder: Path) -> tuple[str, str | None, dict[str, Any]]:
    """Celery's broker URL, transport and transport options."""
    url = os.environ.get("SAFEPOINT_BROKER_URL")
    if not url:
        return "localhost", "core.server.broker:Transport", {"folder": str(folder / "queues")}
    if not url.startswith(("redis://", "rediss://", "amqp://", "amqps://")):
        raise ImproperlyConfigured("SAFEPOINT_BROKER_URL must start with redis:// or amqp://.")
    # A message only saves waiting, so a request must not wait long for a broker that is down.
    return url, None, {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5}


def queue_name(database: dict[str, Any], key: str) -> str:
    """Tasks name rows, so servers that share a broker but not a database must not share a queue."""
    # Not the host: nodes may know one database under different names, and they all have one key.
    digest = hmac.digest(os.fsencode(key), b"safepoint queue " + os.fsencode(database["NAME"]), "sha256")
    return f"safepoint-{digest.hex()[:12]}"


def record_url(folder: Path, url: str) -> None:
    """Remember the server's address, for commands that print links."""
    draft = folder / "url.draft"
    draft.write_text(url)
    draft.replace(folder / "url")


def _recorded_url(folder: Path) -> str:
    try:
        return (folder / "url").read_text().strip()
    except (OSError, ValueError):
        return ""


def public_url(folder: Path) -> str:
    url = os.environ.get("SAFEPOINT_URL") or _recorded_url(folder) or f"http://127.0.0.1:{DEFAULT_PORT}"
    url = url.rstrip("/")
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in {"http", "https"} or not parts.hostname:
        raise ImproperlyConfigured("SAFEPOINT_URL must be an address such as https://safepoint.example.")
    if url.partition("://")[2] != parts.netloc or "@" in parts.netloc:
        raise ImproperlyConfigured(
            "SAFEPOINT_URL must have only a host and a port: Safepoint cannot be served under a path. "
            "Give it a name of its own, such as https://safepoint.example."
        )
    return url


def trace_url() -> str:
    template = os.environ.get("SAFEPOINT_TRACE_URL", "").strip()
    try:
        parts = urlsplit(template)
        is_address = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if template and not (is_address and template.isprintable() and "{trace_id}" in template):
        raise ImproperlyConfigured(
            "SAFEPOINT_TRACE_URL must be an address with {trace_id} in it, "
            "such as https://jaeger.example/trace/{trace_id}."
        )
    if template and ("@" in parts.netloc or "{" in parts.netloc):
        # Every viewer sees the link, and an agent chooses the id.
        raise ImproperlyConfigured(
            "SAFEPOINT_TRACE_URL must have no user, password or {trace_id} in its host."
        )
    return template


def breaker_trial_seconds() -> float:
    return _seconds("SAFEPOINT_BREAKER_TRIAL_SECONDS", default=30, most=3600)


def sweep_seconds() -> float:
    return _seconds("SAFEPOINT_SWEEP_SECONDS", default=5, most=3600)


def remind_seconds() -> float:
    return _seconds("SAFEPOINT_REMIND_SECONDS", default=3600, most=30 * 86400)


def whole_number(name: str, *, default: int, least: int, most: int) -> int:
    text = os.environ.get(name) or str(default)
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
        raise ImproperlyConfigured(f"{name} must be a number from {least} to {most}.")
    return int(text)


def metrics_token() -> str:
    token = os.environ.get("SAFEPOINT_METRICS_TOKEN", "").strip()
    if token and not (len(token) >= 16 and token.isascii() and token.isprintable()):
        raise ImproperlyConfigured("SAFEPOINT_METRICS_TOKEN must be at least 16 ASCII characters.")
    return token


def choice(name: str, default: str, *others: str) -> str:
    value = os.environ.get(name, "").lower() or default
    if value not in (default, *others):
        raise ImproperlyConfigured(f"{name} must be one of {', '.join((default, *others))}.")
    return value


def _seconds(name: str, *, default: float, most: int) -> float:
    try:
        seconds = float(os.environ.get(name) or default)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= most:
        raise ImproperlyConfigured(f"{name} must be a number above 0 and at most {most}.")
    return seconds
