from uuid import UUID

from core.shelf import Shelf

A, B, C, D = (UUID(int=number) for number in range(4))


def test_what_was_put_longest_ago_makes_room():
    shelf = Shelf(10)
    for id in (A, B, A, C):
        shelf.put(id, str(id), 4)

    assert [shelf.look(id) for id in (A, B, C)] == [str(A), None, str(C)]


def test_what_is_too_large_displaces_only_its_own():
    shelf = Shelf(10)
    shelf.put(B, "b", 5)
    shelf.put(C, "c", 5)
    shelf.put(C, "large", 6)
    shelf.put(D, "d", 5)

    assert [shelf.look(id) for id in (B, C, D)] == ["b", None, "d"]
