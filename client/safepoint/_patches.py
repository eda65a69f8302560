"""Sends a checkpoint as what it adds to the last one."""

import base64
import hashlib
import zlib

from safepoint._api import MAX_BODY_BYTES, Json
from safepoint._deltas import delta
from safepoint._drivers import Driver
from safepoint._errors import EncodeError
from safepoint._session import Session

# A smaller state is quicker to send whole.
_PLAIN_BYTES = 4096


class Patcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._last: tuple[int, bytes] | None = None

    async def save(self, io: Driver, state: object, text: bytes, fields: Json) -> int:
        """Return the checkpoint's number."""
        session = self._session
        if len(text) > MAX_BODY_BYTES:
            raise EncodeError(
                f"Cannot store {len(text):,} bytes: the limit is {MAX_BODY_BYTES:,} a checkpoint."
            )
        seq = None
        if self._last and len(text) > _PLAIN_BYTES:
            # Its base makes a repeat harmless, so it needs no idempotency key.
            request = session.request("checkpoints", {"patch": _patch(*self._last, text), **fields})
            reply = await session.send(io, request)
            # Otherwise another task's checkpoint came in between.
            seq = None if reply.conflict else reply.body["seq"]
        if seq is None:
            whole = {"patch": _patch(None, b"", text)} if len(text) > _PLAIN_BYTES else {"state": state}
            seq = (await session.ask(io, session.request("checkpoints", whole | fields, once=True)))["seq"]
        self._last = seq, text
        return int(seq)


def _patch(base: int | None, old: bytes, new: bytes) -> Json:
    parts, fresh = delta(old, new)
    packed = base64.b64encode(zlib.compress(fresh, 1)).decode()
    return {"base": base, "parts": parts, "fresh": packed, "sha256": hashlib.sha256(new).hexdigest()}
