"""Recognises what a client has sealed. The server has no key, so it can only compare digests."""

import re
from typing import Any

from core.payloads import TAG, Payload

SHOWN = "(sealed)"
# What `seal_keys` calls the absence of a key.
NO_KEY = "none"
KEY_ID = "[0-9a-f]{8}"

_CIPHERTEXT = re.compile(rf"sealed:{KEY_ID}:[A-Za-z0-9_-]{{20,}}")
# What stands for the name of a field, or for part of a premise's key.
_DIGEST = re.compile(r"sealed-(?:key-(?=[0-9a-f]{20})|(?=[0-9a-f]{16}))([0-9a-f]{4})[0-9a-f]+")
_START = re.compile(rb'\{"\$safepoint": ?"sealed"')


def is_sealed(value: Any) -> bool:
    return isinstance(value, dict) and value.get(TAG) == "sealed"


def holds_sealed(payload: Payload | None) -> bool:
    """Without parsing it, however large it is."""
    return payload is not None and _START.match(payload.raw) is not None


def is_ciphertext(text: str) -> bool:
    return _CIPHERTEXT.fullmatch(text) is not None


def hidden(text: str) -> str:
    """For people, to whom ciphertext says nothing. A digest keeps enough to tell it from the next."""
    return _DIGEST.sub(r"(sealed \1)", _CIPHERTEXT.sub(SHOWN, text))
