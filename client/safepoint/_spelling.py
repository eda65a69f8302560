"""Turns successive states into JSON, without going over the old part of a long list again."""

import marshal
from typing import Any, NamedTuple

from safepoint._api import json_bytes
from safepoint._encoding import TAG, encode
from safepoint._errors import EncodeError

_BLOCK_ITEMS = 32
# Later formats depend on how often an object is referred to.
_MARSHAL_FORMAT = 2


class _Block(NamedTuple):
    encoded: list[Any]
    text: bytes
    # Empty unless the items are plain JSON.
    exact: bytes


class Speller:
    def __init__(self) -> None:
        self._blocks: dict[tuple[str, int], _Block] = {}

    def spell(self, state: Any) -> tuple[Any, bytes]:
        """The same as `encode` and `json_bytes` give."""
        earlier, self._blocks = self._blocks, {}
        try:
            if _is_long(state):
                encoded, parts = self._list("", state, earlier)
                return encoded, b"".join(parts)
            if type(state) is dict and any(map(_is_long, state.values())) and all(map(_is_name, state)):
                return self._fields(state, earlier)
        except EncodeError:
            # Only the whole can say where the fault is.
            pass
        encoded = encode(state, "the checkpoint")
        return encoded, json_bytes(encoded)

    def _fields(self, state: dict[str, Any], earlier: dict[tuple[str, int], _Block]) -> tuple[Any, bytes]:
        encoded = encode({name: None if _is_long(value) else value for name, value in state.items()})
        parts: list[bytes] = []
        for name, value in state.items():
            parts.append(b"," if parts else b"{")
            parts += json_bytes(name), b":"
            if _is_long(value):
                encoded[name], spelled = self._list(name, value, earlier)
                parts += spelled
            else:
                parts.append(json_bytes(encoded[name]))
        return encoded, b"".join([*parts, b"}"])

    def _list(
        self, name: str, items: list[Any], earlier: dict[tuple[str, int], _Block]
    ) -> tuple[list[Any], list[bytes]]:
        encoded: list[Any] = []
        parts: list[bytes] = []
        for start in range(0, len(items), _BLOCK_ITEMS):
            stretch, block = items[start : start + _BLOCK_ITEMS], earlier.get((name, start))
            if not (block and block.exact and block.exact == _exact(stretch, block.encoded)):
                # In a list, so that it is as deep as it can be in the state.
                [copy] = encode([stretch])
                block = _Block(copy, json_bytes(copy)[1:-1], _exact(stretch, copy))
            self._blocks[name, start] = block
            encoded += block.encoded
            parts += b"," if start else b"[", block.text
        return encoded, [*parts, b"]"]


def _exact(items: list[Any], encoded: list[Any]) -> bytes:
    """Bytes that differ even for 1 and True, or for keys in another order. They are never loaded."""
    try:
        # Equality comes first, because marshal could go round a cycle for ever.
        return marshal.dumps(items, _MARSHAL_FORMAT) if items == encoded else b""
    except Exception:
        return b""


def _is_long(value: object) -> bool:
    return type(value) is list and len(value) > _BLOCK_ITEMS


def _is_name(key: object) -> bool:
    return type(key) is str and key.isascii() and key != TAG
