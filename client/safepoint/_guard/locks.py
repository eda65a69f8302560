"""A locked file for each unfinished run on this machine, which tells a live guard from a dead one."""

import fcntl
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from safepoint._http.spool import MAX_AGE_SECONDS, state_folder

log = logging.getLogger("safepoint")

_LEAVING, _HEARD = "leaving", "heard"


class Lock:
    """Its file has a line for each guard that has had it. With no file, it knows only of this guard."""

    def __init__(self, key: str, holder: str, file: IO[str] | None) -> None:
        self.key, self._file = key, file
        lines = _lines(file) if file else []
        self.holders = {holder, *lines}
        # The last guard ended cleanly, and only a hold, a pause or an outage kept its run open.
        self.was_heard = lines[-2:] == [_HEARD, _LEAVING]
        self._note(holder)

    def say_leaving(self) -> None:
        """So that a successor which has already started waits, and does not take this guard for a sibling."""
        self._note(_LEAVING)

    def say_heard(self) -> None:
        self._note(f"{_HEARD}\n{_LEAVING}")

    def close(self, *, is_over: bool) -> None:
        if self._file:
            with suppress(OSError), self._file:
                if is_over:
                    os.unlink(self._file.name)

    def _note(self, text: str) -> None:
        if self._file:
            with suppress(OSError):
                print(text, file=self._file, flush=True)


class Locks:
    def __init__(self, holder: str) -> None:
        self._holder = holder
        self._folder: Path | None = None
        # As of this guard's start. One that dies later is for its own host's next start to follow.
        self.orphans: set[str] = set()
        try:
            folder = state_folder() / "guard"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _alone_in(folder):
                self.orphans = {path.name for path in folder.iterdir() if _is_orphan(path)}
            self._folder = folder
        except (OSError, RuntimeError) as error:
            log.warning("There is no folder for locks, so a restart must wait for the lease. %s", error)

    def is_known(self, key: str) -> bool:
        return self._folder is not None and (self._folder / key).exists()

    def is_leaving(self, key: str) -> bool:
        """Whether its guard is still recording the end of its last write."""
        if self._folder:
            with suppress(OSError), _alone_in(self._folder), (self._folder / key).open() as file:
                return not _locked(file) and _lines(file)[-1:] == [_LEAVING]
        return False

    def take(self, key: str) -> Lock | None:
        """None if a live guard has it."""
        file = None
        try:
            if self._folder:
                with _alone_in(self._folder):
                    if not _locked(file := (self._folder / key).open("a+", errors="replace")):
                        file.close()
                        return None
        except OSError as error:
            log.warning("Run %r has no lock, so a restart must wait for its lease. %s", key, error)
        return Lock(key, self._holder, file)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Trying a lock holds it for a moment, and another guard must not take that for life."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _is_orphan(path: Path) -> bool:
    with suppress(FileNotFoundError), path.open(errors="replace") as file:
        if not _locked(file):
            return _lines(file)[-1:] == [_LEAVING]
        if time.time() - path.stat().st_mtime < MAX_AGE_SECONDS:
            return True
        path.unlink()
    return False


def _locked(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lines(file: IO[str]) -> list[str]:
    file.seek(0)
    return file.read().splitlines()
