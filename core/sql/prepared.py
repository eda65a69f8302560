"""Prepared statements on a psycopg connection, through its low-level interface.

A cursor works out every parameter's type at every call, which costs a third of what PostgreSQL does.
Here PostgreSQL is asked for the types once. Django has psycopg prepare nothing, so the two never meet.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

from psycopg import Connection, OperationalError, abc
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, Format, TransactionStatus
from psycopg.pq.abc import PGresult

# Each holds a plan in PostgreSQL's memory.
KEPT_STATEMENTS = 150
_GOOD = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)


class _Statement(NamedTuple):
    name: bytes
    adapter: abc.Transformer
    formats: list[Format]


class Statements:
    def __init__(self, link: Connection[Any]) -> None:
        self.link = link
        self._wire = link.pgconn
        # By type alone, psycopg would pick a dumper that is written in Python.
        link.adapters.register_dumper(None, link.adapters.get_dumper(bytes, PyFormat.BINARY))
        self._kept: dict[str, _Statement] = {}
        # A statement that fails after PostgreSQL has prepared it keeps its name there.
        self._numbers = count()

    def rows(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        result = self.run(sql, parameters)
        if not result.ntuples:
            return []
        adapter = self._kept[sql].adapter
        adapter.set_pgresult(result)
        try:
            return adapter.load_rows(0, result.ntuples, tuple)
        finally:
            # Or it would keep the rows' payloads.
            adapter.set_pgresult(None)

    def run(self, sql: str, parameters: Sequence[Any]) -> PGresult:
        wire = self._wire
        # psycopg opens a transaction only at its own first statement.
        if not self.link.autocommit and wire.transaction_status == TransactionStatus.IDLE:
            self._checked(wire.exec_(b"BEGIN"))
        name, adapter, formats = self._kept.get(sql) or self._prepare(sql)
        values: Any = adapter.dump_sequence(parameters, ())
        return self._checked(wire.exec_prepared(name, values, formats))

    def _prepare(self, sql: str) -> _Statement:
        wire, kept = self._wire, self._kept
        if len(kept) >= KEPT_STATEMENTS:
            self._checked(wire.exec_(b"DEALLOCATE ALL"))
            kept.clear()
        name = b"safepoint_%d" % next(self._numbers)
        self._checked(wire.prepare(name, sql.encode()))
        description, adapter = self._checked(wire.describe_prepared(name)), Transformer(self.link)
        types = [description.param_type(place) for place in range(description.nparams)]
        adapter.set_dumper_types(types, Format.BINARY)
        kept[sql] = _Statement(name, adapter, [Format.BINARY] * len(types))
        return kept[sql]

    def _checked(self, result: PGresult) -> PGresult:
        if result.status in _GOOD:
            return result
        if self._wire.status == ConnStatus.BAD:
            raise OperationalError(self._wire.get_error_message())
        raise error_from_result(result)
