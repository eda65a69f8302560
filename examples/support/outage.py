"""The demo's outage: vouchers go out while the shop records some of them and answers none."""

import csv
import io
import threading
from datetime import UTC, datetime
from html import escape
from typing import Any

CUSTOMERS = [f"C{number}" for number in range(1, 13)]


class Outage:
    """The shop's voucher desk. It has no look-up, so only its export says what went through."""

    def __init__(self) -> None:
        self.has_begun = self.is_on = False
        self.vouchers: list[dict[str, Any]] = []
        self._opened_at = datetime.now(UTC)
        self._calls = 0
        self._lock = threading.Lock()

    def begin(self) -> bool:
        """False if it has been begun before."""
        with self._lock:
            if self.has_begun:
                return False
            self.has_begun = self.is_on = True
            return True

    def issue(self, request: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            self._calls += 1
            voucher = {"id": f"voucher-{len(self.vouchers) + 1}", "issued_at": _now()} | request
            if not self.is_on or self._calls % 2:
                self.vouchers.append(voucher)
            if self.is_on:
                raise ConnectionAbortedError
        return voucher

    def export(self) -> str:
        text = io.StringIO()
        table = csv.DictWriter(text, ["id", "issued_at", "customer", "dollars", "reference"])
        table.writeheader()
        table.writerows(self.vouchers)
        return text.getvalue()

    def html(self) -> str:
        if not self.has_begun:
            return (
                f"<p>The agent sends vouchers to {len(CUSTOMERS)} customers while the shop is down. "
                "The shop records every other one, and answers none.</p>"
                '<form method="post" action="/outage"><button>Start the outage</button></form>'
            )
        if self.is_on:
            return "<p>The shop is down, and the vouchers are going out.</p>"
        issued = [voucher["customer"] for voucher in self.vouchers]
        counts = "".join(
            f'<li>{escape(customer)} <b class="{("never", "once", "many")[min(issued.count(customer), 2)]}">'
            f"{issued.count(customer)}</b></li>"
            for customer in CUSTOMERS
        )
        return (
            "<p>The shop is back. The breaker stopped the vouchers after five got no answer, "
            "and lifts by itself when its trial gets one.</p>"
            '<p>Needs you: download <a href="/vouchers.csv" download>the shop\'s export</a>, and press '
            "Reconcile on the queue's group of unknown vouchers. The export covers the time from "
            f"{self._opened_at:%Y-%m-%d %H:%M} UTC until you download it, and has "
            f"<b id='rows'>{len(issued)}</b> rows.</p>"
            f'<ul id="vouchers" aria-label="Vouchers issued">{counts}</ul>'
        )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
