"""The provider of the crash comparison. It counts refunds, and has no idempotency keys."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from examples.loopback import Service, call

TOTAL, EDITED_TOTAL = 4000, 2500
BEFORE_SEND, AFTER_SEND, PLANNING = "before-send", "after-send", "planning"


class Shop(Service):
    """A job that reaches the point at which it is aimed waits there, to be killed."""

    def __init__(self) -> None:
        self.totals: dict[str, int] = defaultdict(lambda: TOTAL)
        self.refunds: dict[str, list[int]] = defaultdict(list)
        self.endings: dict[str, str] = {}
        self.aims: dict[str, str] = {}
        self.waiting: set[str] = set()
        self._changed = threading.Condition()

    def answer(self, method: str, path: list[str], body: Any) -> Any:
        order_id, *route = path
        with self._changed:
            match route:
                case ["refunds"]:
                    self.refunds[order_id].append(body["cents"])
                case ["ending"]:
                    self.endings[order_id] = body["ending"]
                case ["reach", point] if self.aims.get(order_id) == point:
                    self.waiting.add(order_id)
                    self._changed.wait_for(lambda: order_id not in self.aims)
            return {"total": self.totals[order_id], "refunds": list(self.refunds[order_id])}

    def stand_down(self) -> None:
        with self._changed:
            self.aims.clear()
            self._changed.notify_all()


def read_total(order_url: str) -> int:
    return call(order_url)["total"]


def plan(order_url: str, total: int) -> int:
    """Stands for a model call."""
    call(f"{order_url}/reach/{PLANNING}")
    return total


def refund(order_url: str, cents: int) -> None:
    call(f"{order_url}/reach/{BEFORE_SEND}")
    call(f"{order_url}/refunds", {"cents": cents})
    call(f"{order_url}/reach/{AFTER_SEND}")


def is_refunded(order_url: str) -> bool:
    return bool(call(order_url)["refunds"])


def work_on(order_urls: Sequence[str], job: Callable[[str], str]) -> None:
    """Run every order's job at once, and tell the shop how each ended."""
    with ThreadPoolExecutor(len(order_urls)) as pool:
        list(pool.map(lambda url: call(f"{url}/ending", {"ending": job(url)}), order_urls))
