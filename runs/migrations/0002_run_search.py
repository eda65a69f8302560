"""Builds the trigram indexes behind runs.search, which Django's models cannot describe."""

import logging

from django.db import DatabaseError, migrations, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

# Without fastupdate there is no list of pending entries for every search to read.
_STATEMENTS = [
    "CREATE EXTENSION IF NOT EXISTS pg_trgm",
    "CREATE INDEX IF NOT EXISTS run_search ON runs_run"
    " USING gin (upper(key) gin_trgm_ops, upper(title) gin_trgm_ops)"
    " WITH (fastupdate = off) WHERE finished_at IS NOT NULL",
    "CREATE INDEX IF NOT EXISTS label_search ON runs_label"
    " USING gin (upper(text) gin_trgm_ops) WITH (fastupdate = off)",
]


def install(apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor != "postgresql":
        return
    try:
        with transaction.atomic():
            for statement in _STATEMENTS:
                editor.execute(statement)
    except DatabaseError as error:
        logging.getLogger("runs.search").warning(
            "Cannot use PostgreSQL's pg_trgm, so searching for a rare text will read every run: %s", error
        )


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial")]

    operations = [migrations.RunPython(install, migrations.RunPython.noop)]
