"""The outside world, as a file that any process can append to. Effects are counted here."""

import json
from pathlib import Path

import safepoint


class Declined(Exception):
    """A definite refusal."""


class Provider:
    """`script` holds what the next sends do instead of succeeding.

    "decline" refuses; "timeout" fails before anything happens; "500" fails after it has happened.
    """

    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()
        self.script = []

    def send(self, kind, key, *, deduplicate=False, **details):
        """Act for the current effect. With `deduplicate`, honour its idempotency key."""
        marker = safepoint.current_effect().idempotency_key
        self._append(event="call", kind=kind, key=key, marker=marker, details=details)
        fault = self.script.pop(0) if self.script else None
        if fault == "decline":
            raise Declined("The card was declined.")
        if fault == "timeout":
            raise TimeoutError("No answer.")
        receipt = deduplicate and self._receipt(marker)
        if not receipt:
            receipt = f"{kind}-{key}-{self.count(kind, key) + 1}"
            self._append(event="done", kind=kind, key=key, marker=marker, details=details, receipt=receipt)
        if fault == "500":
            raise ConnectionError("500 Internal Server Error")
        return receipt

    def look_up(self, effect):
        receipt = self._receipt(effect.idempotency_key)
        return safepoint.Applied(receipt) if receipt else safepoint.Absent()

    def safeguard(self, name):
        """The options of an effect that has a "look-up", an idempotency "key", "both" or "neither"."""
        look_up, key = {"verify": self.look_up}, {"idempotent_seconds": 3600}
        chosen = {"look-up": look_up, "key": key, "both": look_up | key, "neither": {}}[name]
        return {"settle_seconds": 1, **chosen}

    def calls(self, kind):
        return [row for row in self._rows("call") if row["kind"] == kind]

    def done(self, kind):
        return [row for row in self._rows("done") if row["kind"] == kind]

    def count(self, kind, key=None):
        return sum(key in (None, row["key"]) for row in self.done(kind))

    def order(self, order_id):
        order = {"total": 4000, "address": "1 Old Road", "status": "paid", "views": 0}
        for row in self._rows("edit"):
            if row["key"] == order_id:
                order |= row["fields"]
        return order

    def edit(self, order_id, **fields):
        self._append(event="edit", key=order_id, fields=fields)

    def _receipt(self, marker):
        return next((row["receipt"] for row in self._rows("done") if row["marker"] == marker), None)

    def _rows(self, event):
        # The last piece is empty, or a line that another process is still writing.
        rows = map(json.loads, self.path.read_text().split("\n")[:-1])
        return [row for row in rows if row["event"] == event]

    def _append(self, **row):
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")
