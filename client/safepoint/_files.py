"""A checkpoint in a local file, for programs that have no server."""

import builtins
import contextlib
import json
import os
import re
import secrets
import stat
import time
from pathlib import Path
from typing import Any

from safepoint import _options
from safepoint._decoding import decode
from safepoint._drivers import AWAITING
from safepoint._encoding import encode
from safepoint._errors import DecodeError

# No save takes this long, so a draft of this age was left by a process that died.
_ORPHAN_SECONDS = 3600
# Python indents JSON only with its slow encoder, so the outer levels are laid out here.
_INDENTED_LEVELS = 2
_compact = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class LocalStore:
    """One state in one JSON file, which a kill at any moment leaves whole. It guards no effects.

    With `fsync`, a save also survives a power cut. Of two saves at once, the later one stands.
    """

    def __init__(self, path: str | os.PathLike[str], *, fsync: bool = False) -> None:
        # Replacing a symbolic link would leave its target behind.
        self.path = Path(os.path.realpath(path))
        self._fsync = _options.flag("fsync", fsync)
        self._draft_prefix = f".{self.path.name[:50]}."
        self._swept = False

    def __repr__(self) -> str:
        return f"<LocalStore {self.path}>"

    def save(self, state: Any) -> None:
        """Replace the state. If this raises, or the process dies, the file has the old one or the new."""
        self._write(_serialised(state))

    def load(self, default: Any = None, *, type: builtins.type[Any] | None = None) -> Any:
        """The state, or `default` if none was ever saved. `type` rebuilds a dataclass or a pydantic model."""
        try:
            stored = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return default
        except (ValueError, RecursionError) as error:
            # Taking it for no state would start the work again.
            raise DecodeError(f"Cannot read {self.path}, which is not valid JSON: {error}.") from None
        return decode(stored, type or Any, str(self.path))

    async def asave(self, state: Any) -> None:
        """As `save`, awaited."""
        data = _serialised(state)
        await AWAITING.offload(lambda: self._write(data))

    async def aload(self, default: Any = None, *, type: builtins.type[Any] | None = None) -> Any:
        """As `load`, awaited."""
        return await AWAITING.offload(lambda: self.load(default, type=type))

    def _write(self, data: bytes) -> None:
        folder = self.path.parent
        if not self._swept:
            self._make(folder)
            self._sweep()
        draft = os.path.join(folder, f"{self._draft_prefix}{secrets.token_hex(8)}.tmp")
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)
                with contextlib.suppress(FileNotFoundError):
                    os.chmod(draft, stat.S_IMODE(os.stat(self.path).st_mode))
                if self._fsync:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(draft, self.path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise
        self._sync(folder)

    def _make(self, folder: Path) -> None:
        if not folder.exists():
            self._make(folder.parent)
            folder.mkdir(exist_ok=True)
            self._sync(folder.parent)

    def _sync(self, folder: Path) -> None:
        # A name is durable only once its folder is. Windows cannot open a folder.
        if self._fsync and os.name == "posix":
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _sweep(self) -> None:
        self._swept = True
        ours = re.compile(re.escape(self._draft_prefix) + r"[0-9a-f]{16}\.tmp")
        for name in filter(ours.fullmatch, os.listdir(self.path.parent)):
            draft = self.path.with_name(name)
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ORPHAN_SECONDS:
                    draft.unlink()


def _serialised(state: Any) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's escape for it.
    return f"{_laid_out(encode(state, 'the state'))}\n".encode("utf-8", "backslashreplace")


def _laid_out(value: Any, level: int = 0) -> str:
    if level == _INDENTED_LEVELS or not value or not isinstance(value, dict | list):
        return _compact(value)
    if isinstance(value, dict):
        ends, items = "{}", [f"{_compact(key)}: {_laid_out(item, level + 1)}" for key, item in value.items()]
    else:
        ends, items = "[]", [_laid_out(item, level + 1) for item in value]
    margin = "\n" + "  " * level
    return f"{ends[0]}{margin}  " + f",{margin}  ".join(items) + margin + ends[1]
