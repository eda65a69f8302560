"""The one way to write."""

import fcntl
import hashlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction

from core.db.sql import writes
from core.db.sql.running import ON_POSTGRESQL, execute
from core.errors import Conflict


@contextmanager
def write_transaction() -> Iterator[None]:
    """Commit on success and on a Conflict, which may have held or abandoned a run. Roll back otherwise."""
    conflict = None
    with _writers_queue() as leave_queue, transaction.atomic():
        # First, so that work done after the commit keeps nobody waiting and may itself write.
        transaction.on_commit(leave_queue)
        try:
            yield
        except Conflict as error:
            conflict = error
    if conflict:
        raise conflict


def cursor_transaction() -> AbstractContextManager[object]:
    """Around `iterator()`, if no transaction is open. Behind a pooler, a cursor lasts no longer than one."""
    return transaction.atomic() if ON_POSTGRESQL else nullcontext()


def after_commit(work: Callable[[], None], *, robust: bool = False) -> None:
    """A batch is in no transaction, so Django would do the work at once, for writes that may never commit."""
    if (batch := writes.open_batch()) is None:
        transaction.on_commit(work, robust=robust)
    else:
        batch.afterwards.append(partial(transaction.on_commit, work, robust=robust))


def lock_name(name: str) -> None:
    """Hold `name` until the transaction ends. SQLite has one writer, which holds every name."""
    if writes.open_batch() is not None:
        raise writes.Detour
    if ON_POSTGRESQL:
        execute(
            connections[DEFAULT_DB_ALIAS], "SELECT pg_advisory_xact_lock($1::bigint)", [lock_number(name)]
        )


def lock_number(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode("utf-8", "surrogatepass")).digest()[:8], signed=True)


@contextmanager
def _writers_queue() -> Iterator[Callable[[], None]]:
    # SQLite's own writers poll with growing sleeps, which starves the unlucky for seconds.
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        yield lambda: None
        return
    with (settings.DATA_DIR / "write.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.close
