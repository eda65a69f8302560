"""Inserts and updates single rows: at once, or, inside `batched`, when the caller says so."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from django.db import DEFAULT_DB_ALIAS, connection, connections, models

from core.columns import BytesColumn
from core.sql.running import ON_POSTGRESQL, execute, id_parameter, mark, parameter


class Shape(NamedTuple):
    """What a write's SQL depends on. One that names no columns is an insert."""

    model: type[models.Model]
    names: tuple[str, ...] = ()


class Write(NamedTuple):
    shape: Shape
    row: models.Model
    values: list[Any]


class Detour(BaseException):
    """The work needs a transaction of its own. It is no Exception, so that no service can swallow it."""


class Batch(list[Write]):
    def require_unwritten(self, model: type[models.Model]) -> None:
        """A query would not see the writes that are waiting."""
        if any(write.shape.model is model for write in self):
            raise Detour


_batch: ContextVar[Batch | None] = ContextVar("batch", default=None)
open_batch = _batch.get


@contextmanager
def batched() -> Iterator[Batch]:
    """Collect writes, and carry out none. Only a `Query` may run meanwhile; any other SQL raises Detour."""
    batch, wrappers = Batch(), connections[DEFAULT_DB_ALIAS].execute_wrappers
    earlier = _batch.set(batch)
    wrappers.append(_take_detour)
    try:
        yield batch
    finally:
        wrappers.pop()
        _batch.reset(earlier)


def insert(row: models.Model) -> None:
    """A number that the database gives the row is not read back."""
    _submit(Write(Shape(type(row)), row, _values(row, _columns(type(row)))))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(row: models.Model, names: Sequence[str]) -> None:
    model = type(row)
    columns = _columns(model)
    values = _values(row, {name: columns[name] for name in names})
    values += _values(row, {key.attname: columns.get(key.attname, _NUMBER) for key in model._meta.pk_fields})
    _submit(Write(Shape(model, tuple(names)), row, values))


def carry_out(write: Write) -> None:
    execute(_plain(write.shape), write.values)


def spell(shape: Shape, numbers: Iterator[int], condition: str = "") -> str:
    """Its SQL, with parameters numbered from `numbers`. With a condition, it writes only if that holds."""
    options, columns, quote = shape.model._meta, _columns(shape.model), connection.ops.quote_name
    table = quote(options.db_table)
    if not shape.names:
        into = f"INSERT INTO {table} ({', '.join(column.name for column in columns.values())})"
        marks = ", ".join(mark(next(numbers)) for _ in columns)
        return f"{into} SELECT {marks} WHERE {condition}" if condition else f"{into} VALUES ({marks})"
    changes = ", ".join(f"{columns[name].name} = {mark(next(numbers))}" for name in shape.names)
    tests = [f"{quote(str(field.column))} = {mark(next(numbers))}" for field in options.pk_fields]
    return f"UPDATE {table} SET {changes} WHERE {' AND '.join(filter(None, [*tests, condition]))}"


def _submit(write: Write) -> None:
    if (batch := open_batch()) is None:
        carry_out(write)
    else:
        batch.append(write)


def _take_detour(*_: object) -> NoReturn:
    raise Detour


@lru_cache(1024)
def _plain(shape: Shape) -> str:
    return spell(shape, iter(range(1, 1000)))


class _Column(NamedTuple):
    name: str
    convert: Callable[[Any], Any] | None


def _values(row: models.Model, columns: dict[str, _Column]) -> list[Any]:
    held = row.__dict__
    return [
        held[name] if convert is None or held[name] is None else convert(held[name])
        for name, (_, convert) in columns.items()
    ]


_NUMBER = _Column("id", None)


@cache
def _columns(model: type[models.Model]) -> dict[str, _Column]:
    return {
        field.attname: _Column(connection.ops.quote_name(str(field.column)), _converter(field))
        for field in model._meta.concrete_fields
        if field is not model._meta.auto_field
    }


def _converter(field: Any) -> Callable[[Any], Any] | None:
    field = field.target_field if field.is_relation else field
    match field:
        case BytesColumn():
            return field.encode
        case models.CharField() | models.TextField():
            return str
        case models.UUIDField():
            return None if ON_POSTGRESQL else id_parameter
        case models.DateTimeField():
            return None if ON_POSTGRESQL else parameter
        case models.IntegerField() | models.BooleanField() | models.BinaryField():
            return None
        case models.FloatField():
            return float
    return partial(field.get_db_prep_save, connection=connection)
