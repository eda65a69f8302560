"""Builds the search index, which Django's models cannot describe.

On SQLite, a migration that alters the memory table drops its triggers, so it must call `install` again.
"""

from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_ADD = "INSERT INTO core_memory_search (rowid, terms) VALUES (new.number, new.terms);"
_REMOVE = (
    "INSERT INTO core_memory_search (core_memory_search, rowid, terms)"
    " VALUES ('delete', old.number, old.terms);"
)
_TRIGGER = "CREATE TRIGGER IF NOT EXISTS memory_{} AFTER {} ON core_memory BEGIN {} END"
_STATEMENTS = {
    "sqlite": [
        "CREATE VIRTUAL TABLE IF NOT EXISTS core_memory_search"
        " USING fts5(terms, content=core_memory, content_rowid=number, tokenize=ascii)",
        _TRIGGER.format("added", "INSERT", _ADD),
        _TRIGGER.format("changed", "UPDATE OF terms", _REMOVE + _ADD),
        _TRIGGER.format("removed", "DELETE", _REMOVE),
        "INSERT INTO core_memory_search (core_memory_search) VALUES ('rebuild')",
    ],
    "postgresql": [
        "ALTER TABLE core_memory ADD COLUMN IF NOT EXISTS vector tsvector"
        " GENERATED ALWAYS AS (to_tsvector('simple', terms)) STORED",
        "CREATE INDEX IF NOT EXISTS memory_search ON core_memory USING gin (vector)",
    ],
}


def install(apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("core", "0001_initial")]

    operations = [migrations.RunPython(install, migrations.RunPython.noop)]
