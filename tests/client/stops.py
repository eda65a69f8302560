"""Ways for a test to interrupt a run, or to expect that it halts."""

from contextlib import contextmanager

import pytest

import safepoint


class Crash(Exception):
    pass


@contextmanager
def crashing(block):
    """Enter a run, and leave it by an exception, so that it can be resumed."""
    with pytest.raises(Crash), block as run:  # noqa: PT012
        yield run
        raise Crash


@contextmanager
def held_for(*codes):
    with pytest.raises(safepoint.Held) as held:
        yield held
    assert sorted(finding["code"] for finding in held.value.findings) == sorted(codes)
