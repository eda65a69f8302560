"""Builds an empty database straight from the models. Replaying the migrations takes ten times as long."""

from typing import Any

from django.apps import apps
from django.db import connection, migrations
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

# Other apps' hand-written operations only mend rows, and there are none yet.
_OURS = ("core", "effects", "runs")


def create() -> None:
    """In one transaction, so that a kill leaves the database empty."""
    graph = MigrationLoader(None).graph
    plan = dict.fromkeys(key for leaf in graph.leaf_nodes() for key in graph.forwards_plan(leaf))
    with connection.schema_editor() as editor:
        models: list[Any] = [MigrationRecorder.Migration, *apps.get_models()]
        for model in models:
            if model._meta.managed and not model._meta.proxy:
                editor.create_model(model)
        while editor.deferred_sql:
            editor.execute(editor.deferred_sql.pop(0), None)
        recorder = MigrationRecorder(connection)
        for label, name in plan:
            migration = graph.nodes[label, name]
            assert migration is not None
            for operation in migration.operations if label in _OURS else ():
                if isinstance(operation, migrations.RunPython):
                    operation.code(apps, editor)  # type: ignore[arg-type]
                elif isinstance(operation, migrations.RunSQL):
                    operation.database_forwards(label, editor, None, None)  # type: ignore[arg-type]
            for key in (*migration.replaces, (label, name)):
                recorder.record_applied(*key)
