from collections.abc import Collection
from typing import Any, Self

from django.db import models

_ABSENT = object()


class Tracked(models.Model):
    """Writes only the columns that changed, so that a large payload is not sent again with every update.

    Replace a list or dict in a column; a change made in place is not noticed.
    """

    _stored: dict[str, Any]

    class Meta:
        abstract = True

    @classmethod
    def from_db(
        cls, db: str | None, field_names: Collection[str], values: Collection[Any], **options: Any
    ) -> Self:
        row = super().from_db(db, field_names, values, **options)
        row._stored = dict(row.__dict__)
        return row

    def save_changes(self) -> None:
        if self._state.adding:
            self.save(force_insert=True)
        else:
            names = (field.attname for field in self._meta.concrete_fields)
            now = self.__dict__
            self.save(update_fields=[n for n in names if now.get(n, _ABSENT) != self._stored.get(n, _ABSENT)])
        self._stored = dict(self.__dict__)
