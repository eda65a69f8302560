import pytest

from safepoint._declare.mcp_options import LookUp

EDIT = LookUp(tool="read", found="{new}", absent="{old}")


@pytest.mark.parametrize(
    ("look_up", "arguments", "text", "is_error", "outcome"),
    [
        (EDIT, {"old": "cat", "new": "dog"}, "a dog", False, "applied"),
        (EDIT, {"old": "cat", "new": "dog"}, "a cat", False, "not_applied"),
        (EDIT, {"old": "cat", "new": "dog"}, "a cat and a dog", False, None),
        (EDIT, {"old": "cat", "new": "dog"}, "a bird", False, None),
        (EDIT, {"old": "cat", "new": "black cat"}, "a black cat", False, "applied"),
        (EDIT, {"old": "black cat", "new": "cat"}, "a black cat", False, "not_applied"),
        (EDIT, {"old": "cat", "new": ""}, "a bird", False, None),
        (EDIT, {"old": "cat", "new": "dog"}, "Cannot read dog", True, None),
        (LookUp(tool="read", found="{new}"), {"new": "dog"}, "page 1 of 9", False, None),
        (LookUp(tool="read", found="id: {id}"), {}, "id: 7", False, None),
        (
            LookUp(tool="read", found="{path}", absent="ENOENT"),
            {"path": "a"},
            "ENOENT: a",
            True,
            "not_applied",
        ),
    ],
)
def test_only_a_phrase_that_is_there_settles_a_doubt(look_up, arguments, text, is_error, outcome):
    from safepoint._guard.look_ups import finding

    result = {"content": [{"type": "text", "text": text}], "isError": is_error}

    assert finding(look_up, arguments, result).get("outcome") == outcome
