"""Keeps outcomes on this machine's disk until the server has them. No failure here is the agent's failure."""

import hashlib
import json
import logging
import os
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from safepoint._codec.encoding import json_bytes
from safepoint._fsync import fsync
from safepoint._http.api import Json

log = logging.getLogger("safepoint")

MAX_FILES = 1000
# Past this, an outcome is kept without its result.
MAX_BYTES = 64 * 2**20
MAX_AGE_SECONDS = 30 * 86400
_HALF_WRITTEN_SECONDS = 3600
_KEPT, _HALF_WRITTEN = ".json", ".part"


class Spool:
    """A file for each attempt, written whole or not at all. Any number of processes may share the folder."""

    def __init__(self, url: str) -> None:
        self._server = _short(url)
        # Those that the server did not take from this client. They may be another agent's.
        self.refused: set[Path] = set()
        # Those for which it gave no answer. They go last.
        self.failed: set[Path] = set()

    def keep(self, run_key: str, entry: Json) -> Path | None:
        try:
            if (folder := self._folder()) is None:
                return None
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            path = folder / f"{_short(run_key)}-{_short(entry['effect'])}-{entry['attempt']}{_KEPT}"
            _write(path, _fitted(entry, _tidied(folder)))
        except (OSError, RuntimeError) as error:
            log.warning("An outcome is not spooled, so it is lost if this process ends first. %s", error)
            return None
        return path

    def waiting(self, run_key: str | None = None) -> tuple[list[Path], list[Path]]:
        """That run's outcomes, and the rest that are worth a try. The oldest come first."""
        try:
            folder = self._folder()
            files = _tidied(folder) if folder else {}
        except (FileNotFoundError, NotADirectoryError, RuntimeError):
            return [], []
        except OSError as error:
            log.info("The spool is not read. %s", error)
            return [], []
        self.refused, self.failed = files.keys() & self.refused.copy(), files.keys() & self.failed.copy()
        own = [path for path in files if run_key is not None and path.name.startswith(_short(run_key))]
        others = [path for path in files if path not in own and path not in self.refused]
        return own, sorted(others, key=self.failed.__contains__)

    def read(self, path: Path) -> Json | None:
        try:
            entry = json.loads(path.read_bytes())
        except OSError:
            return None  # Another process has delivered it.
        except (ValueError, RecursionError):
            entry = None
        match entry:
            case {
                "effect": str(),
                "attempt": int(),
                "report": {"outcome": str()},
                "idempotency_key": str() | None,
            }:
                return dict(entry)
        log.warning("The spooled outcome %s is damaged, and is dropped.", path)
        discard(path)
        return None

    def _folder(self) -> Path | None:
        # Not by token: an outcome must outlive the token that could not deliver it.
        if chosen := os.environ.get("SAFEPOINT_SPOOL_DIR"):
            return None if chosen == "off" else Path(chosen).absolute() / self._server
        return state_folder() / "spool" / self._server


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state").absolute() / "safepoint"


def discard(path: Path | None) -> None:
    if path:
        # One that stays is delivered again, which changes nothing.
        with suppress(OSError):
            path.unlink()


def _tidied(folder: Path) -> dict[Path, int]:
    """The size of each outcome, oldest first, once what has expired is gone."""
    found = folder.lstat()
    # Whoever can write here can say that an effect did not happen.
    if hasattr(os, "geteuid") and (found.st_uid != os.geteuid() or stat.S_IMODE(found.st_mode) & 0o022):
        raise PermissionError(f"{folder} must be a folder that only this user can write to.")
    kept = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            found = path.stat()
            age_seconds = time.time() - found.st_mtime
            if path.suffix == _HALF_WRITTEN and age_seconds > _HALF_WRITTEN_SECONDS:
                discard(path)
            elif path.suffix == _KEPT and age_seconds > MAX_AGE_SECONDS:
                log.warning("The spooled outcome %s was never taken, and is dropped.", path)
                discard(path)
            elif path.suffix == _KEPT:
                kept.append((found.st_mtime, path, found.st_size))
    return {path: size for _, path, size in sorted(kept)}


def _fitted(entry: Json, sizes: dict[Path, int]) -> bytes:
    if len(sizes) >= MAX_FILES:
        raise OSError(f"The spool is full: it holds {MAX_FILES} outcomes.")
    data = json_bytes(entry)
    if sum(sizes.values()) + len(data) > MAX_BYTES and "result" in entry["report"]:
        return json_bytes(entry | {"report": {"outcome": "applied", "result_missing": True}})
    return data


def _write(path: Path, data: bytes) -> None:
    descriptor, name = tempfile.mkstemp(_HALF_WRITTEN, dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            fsync(descriptor)
        os.replace(name, path)
    except BaseException:
        discard(Path(name))
        raise
    # The folders may be new too. Some systems cannot open one, and some file systems cannot sync one.
    for folder in path.parents[:4]:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                fsync(descriptor)
            finally:
                os.close(descriptor)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]
