"""A checkpoint as it travels: compressed, and made of parts of the last one."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from core.api.wire import BODY_BYTES, parse_body
from core.errors import Invalid
from core.limits import memory
from core.payloads import Payload


@dataclass(frozen=True, kw_only=True)
class Patch:
    # [offset, length] copies from the base, and [null, length] takes the next fresh bytes.
    parts: Sequence[Sequence[int | None]]
    fresh: bytes
    sha256: str
    base: int | None = None

    def describes(self, state: bytes) -> bool:
        return hashlib.sha256(state).hexdigest() == self.sha256

    def apply(self, base: bytes) -> Payload:
        size = sum(length or 0 for _, length in self.parts)
        if size > BODY_BYTES:
            raise Invalid("patch.parts", f"The state is larger than the limit of {BODY_BYTES // 2**20} MiB.")
        memory.reserve(size * memory.BYTES_PER_BYTE)
        try:
            fresh = zlib.decompressobj().decompress(self.fresh, size + 1)
        except zlib.error:
            raise Invalid("patch.fresh", "Not zlib data.") from None
        taken, used = [], 0
        for offset, length in self.parts:
            source, start = (fresh, used) if offset is None else (base, offset)
            taken.append(source[start : start + (length or 0)])
            used += len(taken[-1]) if offset is None else 0
        state = b"".join(taken)
        if not self.describes(state):
            raise Invalid("patch.sha256", "The parts do not add up to this digest.")
        memory.reserve_for_json(state)
        # It is later put into answers as it is, so it must be one JSON value and nothing more.
        try:
            members = parse_body(b'{"state":' + state + b"}").exact
        except Invalid as invalid:
            raise Invalid("state", str(invalid)) from None
        if members != {"state": Payload(state)}:
            raise Invalid("state", "Must be one JSON value, with no space around it.")
        return Payload(state)
