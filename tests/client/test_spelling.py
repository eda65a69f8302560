"""A long state is spelled in blocks, and gives the same bytes as it would whole."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import safepoint
from safepoint import _spelling
from safepoint._api import json_bytes
from safepoint._encoding import encode
from safepoint._spelling import Speller


@dataclasses.dataclass
class Note:
    n: int


# Neighbours are equal to Python, and are not stored alike.
ALIKE = [
    1,
    True,
    1.0,
    0.0,
    -0.0,
    b"a",
    bytearray(b"a"),
    {"a": 1, "b": 2},
    {"b": 2, "a": 1},
    (1,),
    [1],
    Note(1),
]


def whole(state):
    return encode(state), json_bytes(encode(state))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([0, 1, 31, 32, 69]), st.sampled_from([*ALIKE, "é\ud800"])), max_size=8)
)
def test_edits_in_place_are_never_missed(edits):
    speller, turns = Speller(), [{"said": 1} for _ in range(70)]
    state = {"turn": 0, "turns": turns, "notes": {"a": (1,)}}
    for place, value in [(0, 1), *edits]:
        turns[place]["said"] = value
        turns.append({"said": value})
        assert speller.spell(state) == whole(state)


@pytest.mark.parametrize("place", range(len(ALIKE) - 1))
def test_values_that_python_takes_for_equal_are_told_apart(place):
    speller, turns = Speller(), [0] * 40
    for turns[3] in ALIKE[place : place + 2]:
        assert speller.spell(turns)[1] == whole(turns)[1]


def test_the_old_turns_are_not_encoded_again(monkeypatch):
    speller, turns, encoded = Speller(), ["said"] * 330, []
    speller.spell({"turns": turns})
    monkeypatch.setattr(_spelling, "encode", lambda value: encoded.append(value) or encode(value))

    speller.spell({"turns": [*turns, "new"]})

    assert encoded == [{"turns": None}, [[*turns[320:], "new"]]]


def test_a_fault_is_named_by_its_place_in_the_whole_state():
    speller, turns = Speller(), [[] for _ in range(40)]
    speller.spell({"turns": turns})
    turns[35] += turns, turns

    with pytest.raises(
        safepoint.EncodeError, match=r"checkpoint at \['turns'\]\[35\]\[0\]: it contains itself"
    ):
        speller.spell({"turns": turns})
