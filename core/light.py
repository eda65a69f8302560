from collections.abc import Callable
from functools import cache
from typing import Any

from django.db import models
from django.db.models.base import ModelState


class Light(models.Model):
    """Made without Django's signals and descriptors, which cost more than inserting the row does."""

    class Meta:
        abstract = True

    def __init__(self, *values: Any, **named: Any) -> None:
        constants, makers = _defaults(type(self))
        if values or not named.keys() <= constants.keys():
            super().__init__(*values, **named)
            return
        self.__dict__ = {**constants, **named, "_state": ModelState()}
        for name, make in makers:
            if name not in named:
                self.__dict__[name] = make()


@cache
def _defaults(model: type[Light]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    fields = model._meta.concrete_fields
    makers = [
        (field.attname, field.default) for field in fields if field.has_default() and callable(field.default)
    ]
    return {field.attname: field.get_default() for field in fields}, makers
