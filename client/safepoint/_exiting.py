"""Turns a halt into the exit code that a scheduler reads."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from safepoint._display import plain
from safepoint._errors import Halted


@contextmanager
def exit_on_halt() -> Iterator[None]:
    """On a halt, say why on standard error and end the process with the halt's `exit_code`."""
    try:
        yield
    except Halted as halted:
        print(plain(halted), file=sys.stderr)
        raise SystemExit(halted.exit_code) from None
