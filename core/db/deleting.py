"""Deletes any number of rows, while other writers go on."""

import time
from typing import Any

from django.db.models import QuerySet

from core.db.transactions import write_transaction

BATCH_ROWS = 5000
_YIELD_SECONDS = 0.001


def delete_all(rows: QuerySet[Any]) -> None:
    while rows.exists():
        with write_transaction():
            rows.filter(pk__in=rows.values("pk")[:BATCH_ROWS]).delete()
        # On SQLite, the lock would otherwise come straight back to this thread.
        time.sleep(_YIELD_SECONDS)
