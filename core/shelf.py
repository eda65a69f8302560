import threading
from typing import Generic, TypeVar
from uuid import UUID

T = TypeVar("T")


class Shelf(Generic[T]):
    """What a process keeps about live work, within a size. What was put there longest ago goes first.

    It is used several times at every step, where cachetools would cost as much as the step's rules.
    """

    def __init__(self, size: int) -> None:
        self._size = self._room = size
        self._kept: dict[int, tuple[T, int]] = {}
        self._lock = threading.Lock()

    def look(self, id: UUID) -> T | None:
        kept = self._kept.get(id.int)
        return kept[0] if kept else None

    def put(self, id: UUID, thing: T, size: int = 1) -> None:
        """It replaces the one that is there, even if it is too large to be kept itself."""
        kept = self._kept
        with self._lock:
            self._room += kept.pop(id.int, (None, 0))[1]
            if size <= self._size // 2:
                kept[id.int] = thing, size
                self._room -= size
            while self._room < 0:
                self._room += kept.pop(next(iter(kept)))[1]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._room = self._size
