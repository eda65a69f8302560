"""Stored JSON to the classes that an annotation names. Nothing is ever imported by a stored name."""

import dataclasses
import datetime
import inspect
import sys
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

from safepoint import _hints
from safepoint._encoding import encode, is_model
from safepoint._errors import DecodeError, error_text
from safepoint._tags import Misfit, collect, members_of, pairs_of, untag

_SCALARS = (type(None), bool, int, float, str, bytes, Decimal, UUID)
_TIMES = (datetime.datetime, datetime.date, datetime.time, datetime.timedelta)


def decode(stored: Any, hint: Any = Any, what: str = "the value") -> Any:
    """Return a fresh Python value. `what` names it in the error."""
    try:
        # A loose `-> dict` or `: int` must not fail on resume where it passed live, so an annotation
        # is enforced only when there is a class to rebuild.
        return _read(stored, hint) if _hints.needs_rebuilding(hint) else untag(stored)
    except Misfit as misfit:
        path = "".join(f"[{part!r}]" for part in misfit.path[::-1][:8])
        place = f" at {path}" if path else ""
        raise DecodeError(f"Cannot read {what}{place}: {misfit.reason}.") from misfit.__cause__
    except RecursionError:
        raise DecodeError(f"Cannot read {what}: it is nested too deeply.") from None


def _read(stored: Any, hint: Any, place: object = None) -> Any:
    try:
        return _rebuild(stored, _hints.bare(hint))
    except Misfit as misfit:
        if place is not None:
            misfit.path.append(place)
        raise


def _rebuild(stored: Any, hint: Any) -> Any:
    cls, arguments = get_origin(hint) or hint, get_args(hint)
    if _hints.is_union(hint):
        return _union(stored, arguments)
    if cls is Literal:
        return _literal(stored, arguments)
    if cls is Any or not isinstance(cls, type):
        return untag(stored)
    if issubclass(cls, Enum):
        return _construct(cls, cls, untag(stored))
    if dataclasses.is_dataclass(cls):
        return _dataclass(stored, cls, dict(zip(getattr(cls, "__parameters__", ()), arguments, strict=False)))
    if is_model(cls):
        return _model(stored, cls)
    if _hints.is_named_tuple(cls):
        return _named_tuple(stored, cls)
    if cls in _SCALARS or cls in _TIMES:
        return _scalar(stored, cls)
    if issubclass(cls, Mapping):
        return _mapping(stored, cls, arguments)
    if cls in (list, tuple, set, frozenset) or (cls.__module__ == "collections.abc" and members_of(stored)):
        return _collection(stored, cls, arguments)
    return untag(stored)


def _misfit(stored: Any, expected: str) -> Misfit:
    found = members_of(stored)
    kind = found[0] if found else dict if pairs_of(stored) is not None else type(untag(stored))
    return Misfit(f"the code expects {expected}, but {'None' if stored is None else kind.__name__} is stored")


def _construct(cls: type, build: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return build(*args, **kwargs)
    except Exception as error:
        raise Misfit(f"{cls.__name__} refuses it ({error_text(error)})") from error


def _scalar(stored: Any, cls: type) -> Any:
    value = untag(stored)
    if not isinstance(value, (int, float) if cls in (int, float) else cls):
        raise _misfit(stored, cls.__name__)
    return value


def _literal(stored: Any, choices: tuple[Any, ...]) -> Any:
    for choice in choices:
        if encode(choice) == stored:
            return choice
    raise Misfit(f"the stored value is not one of {list(choices)}")


def _union(stored: Any, members: tuple[Any, ...]) -> Any:
    fits, reasons = [], []
    for member in sorted(members, key=lambda member: not _hints.needs_rebuilding(member)):
        try:
            fits.append(_read(stored, member))
        except Misfit as misfit:
            reasons.append(misfit.reason)
    if not fits:
        raise Misfit("; ".join(reasons))
    records = [fit for fit in fits if dataclasses.is_dataclass(fit) or is_model(type(fit))]
    # Every field is always stored, so the class that was stored needs none of its defaults.
    exact = [record for record in records if encode(record) == stored] if len(records) > 1 else records
    candidates = exact or records
    if len(candidates) > 1:
        names = " and ".join(type(record).__name__ for record in candidates)
        raise Misfit(f"it fits {names} alike; give them a Literal field that tells them apart")
    return (candidates or fits)[0]


def _collection(stored: Any, cls: type, arguments: tuple[Any, ...]) -> Any:
    found = members_of(stored)
    if found is None:
        raise _misfit(stored, cls.__name__)
    collection, members = found
    if cls is tuple and arguments and arguments[-1] is not Ellipsis:
        if len(arguments) != len(members):
            raise Misfit(f"the code expects {len(arguments)} items, but {len(members)} are stored")
        hints = list(arguments)
    else:
        hints = [arguments[0] if arguments else Any] * len(members)
    return collect(collection, [_read(member, hints[index], index) for index, member in enumerate(members)])


def _mapping(stored: Any, cls: type, arguments: tuple[Any, ...]) -> Any:
    pairs = pairs_of(stored)
    if pairs is None:
        raise _misfit(stored, cls.__name__)
    key_hint, item_hint = arguments if len(arguments) == 2 else (Any, Any)
    hints = _hints.field_hints(cls) if _hints.is_typed_dict(cls) else {}
    read = [(_read(key, key_hint), _read(item, hints.get(str(key), item_hint), key)) for key, item in pairs]
    return collect(dict, read)


def _named_tuple(stored: Any, cls: Any) -> Any:
    found = members_of(stored)
    if found is None or len(found[1]) > len(cls._fields):
        raise _misfit(stored, f"the {len(cls._fields)} items of {cls.__name__}")
    hints = _hints.field_hints(cls)
    named = zip(cls._fields, found[1], strict=False)
    return _construct(cls, cls, *[_read(member, hints.get(name, Any), name) for name, member in named])


def _fields(stored: Any, cls: type, known: Collection[str] | None, required: Iterable[str]) -> dict[str, Any]:
    """The stored fields of a record, provided that none would be lost and none is lacking."""
    pairs = pairs_of(stored)
    if pairs is None or not all(isinstance(name, str) for name, _ in pairs):
        raise _misfit(stored, cls.__name__)
    fields = dict(pairs)
    faults = [f"needs the field {name!r}, which is not stored" for name in required if name not in fields]
    if known is not None:
        faults += [f"has no field {name!r}, which is stored" for name in fields if name not in known]
    if faults:
        raise Misfit(f"{cls.__name__} " + ", and ".join(faults))
    return fields


def _dataclass(stored: Any, cls: Any, variables: dict[Any, Any]) -> Any:
    declared = {field.name: field for field in dataclasses.fields(cls)}
    required = [
        name
        for name, field in declared.items()
        if field.init and field.default is field.default_factory is dataclasses.MISSING
    ]
    hints = _hints.field_hints(cls)
    values = {
        name: None
        if item is None and declared[name].default is None
        else _read(item, _hints.substitute(hints.get(name, Any), variables), name)
        for name, item in _fields(stored, cls, declared, required).items()
    }
    given = {name: value for name, value in values.items() if declared[name].init}
    try:
        inspect.signature(cls).bind(**given)
    except TypeError:
        record = object.__new__(cls)  # Its constructor wants something that is not a field.
    else:
        record = _construct(cls, cls, **given)
    # __post_init__ has already had its say on these values, when they were first made.
    for name, value in values.items():
        object.__setattr__(record, name, value)
    return record


def _model(stored: Any, cls: Any) -> Any:
    declared = cls.model_fields
    if cls.__pydantic_root_model__:
        return _construct(cls, cls, _model_field(stored, cls, "root"))
    known = None if cls.model_config.get("extra") == "allow" else declared
    fields = _fields(stored, cls, known, [name for name, field in declared.items() if field.is_required()])
    values = {
        name: _model_field(item, cls, name) if name in declared else untag(item)
        for name, item in fields.items()
    }
    model = _construct(cls, cls.model_validate, values, by_alias=False, by_name=True)
    # Validators have already had their say on these values, when they were first made.
    model.__dict__.update({name: value for name, value in values.items() if name in declared})
    return model


def _model_field(stored: Any, cls: Any, name: str) -> Any:
    field = cls.model_fields[name]
    if stored is None and field.default is None:
        return None
    if _has_foreign_class(field.annotation):
        try:
            return sys.modules["pydantic"].TypeAdapter(field.annotation).validate_python(untag(stored))
        except Exception:
            return _read(stored, field.annotation, name)
    value = _read(stored, field.annotation, name)
    return value.value if isinstance(value, Enum) and cls.model_config.get("use_enum_values") else value


def _has_foreign_class(hint: Any) -> bool:
    """Whether a model's field has a type that only pydantic can rebuild, such as a URL or a path."""
    hint = _hints.bare(hint)
    if get_origin(hint) is not None:
        return any(_has_foreign_class(argument) for argument in get_args(hint))
    if hint is Any or not isinstance(hint, type) or hint in _TIMES or hint in _SCALARS:
        return False
    return hint.__module__ != "builtins" and not (_hints.needs_rebuilding(hint) or _hints.is_typed_dict(hint))
