"""Queries that are written with the ORM, and compiled only once."""

from collections.abc import Callable, Iterator
from functools import cached_property
from inspect import signature
from itertools import count
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from core.db.sql import writes
from core.db.sql.running import ON_POSTGRESQL, execute, id_parameter, mark, parameter

M = TypeVar("M", bound=models.Model)


class _Slot(models.Expression):
    """Stands for an argument while the query is compiled."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[()]]:
        return mark(self.number), ()


class _Compiled(NamedTuple):
    sql: str
    model: Any
    names: list[str]
    # These come after the columns.
    annotations: list[str]
    converters: list[tuple[int, Callable[..., Any], Any]]


class Query(Generic[M]):
    """Decorates a function that builds a query set. It may use its arguments only as values in filters.

    An argument is an id, a time, a number or a string, and never None.
    """

    def __init__(self, build: Callable[..., models.QuerySet[M]]) -> None:
        self._build = build
        kinds = [argument.annotation for argument in signature(build).parameters.values()]
        self._adapters: list[Callable[[Any], Any]] = [
            id_parameter if kind is UUID else parameter for kind in kinds
        ]

    def __call__(self, *arguments: object) -> list[M]:
        if batch := writes.open_batch():
            batch.require_unwritten(self._compiled.model)
        return self.committed(*arguments)

    def committed(self, *arguments: object) -> list[M]:
        """The rows as they are stored, whatever an open batch is about to write."""
        sql, model, names, annotations, converters = self._compiled
        database, batch = connections[DEFAULT_DB_ALIAS], writes.open_batch()
        found, parameters = [], [adapt(each) for adapt, each in zip(self._adapters, arguments, strict=True)]
        for row in map(list, execute(database, sql, parameters, check_health=batch is None)):
            for place, convert, column in converters:
                row[place] = convert(row[place], column, database)
            found.append(model.from_db(DEFAULT_DB_ALIAS, names, row[: len(names)]))
            vars(found[-1]).update(zip(annotations, row[len(names) :], strict=True))
        return found

    def first(self, *arguments: object) -> M | None:
        return next(iter(self(*arguments)), None)

    def spell(self, numbers: Iterator[int]) -> str:
        """Its SQL, for use inside another statement, with its arguments numbered from `numbers`."""
        return self._compile(numbers).sql

    @cached_property
    def _compiled(self) -> _Compiled:
        return self._compile(count(1))

    def _compile(self, numbers: Iterator[int]) -> _Compiled:
        rows = self._build(*(_Slot(next(numbers)) for _ in self._adapters))
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        sql, constants = compiler.as_sql()
        # Spelled out, because a plan can use a partial index only if it sees the values in its condition.
        sql %= tuple(map(connection.schema_editor().quote_value, constants))
        columns = [column for column, *_ in compiler.select]
        converters = [
            (place, convert, column)
            for place, (steps, column) in compiler.get_converters(columns).items()
            for convert in steps
            # psycopg has parsed JSON already, since Django stops that only for the text format.
            if not (ON_POSTGRESQL and isinstance(column.output_field, models.JSONField))
        ]
        annotations = list(rows.query.annotation_select)
        names = [column.target.attname for column in columns[: len(columns) - len(annotations)]]
        return _Compiled(sql, rows.model, names, annotations, converters)
