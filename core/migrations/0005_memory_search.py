from django.db import migrations

from core.memory import index


class Migration(migrations.Migration):
    dependencies = [("core", "0004_memory")]

    operations = [migrations.RunPython(index.install, migrations.RunPython.noop)]
