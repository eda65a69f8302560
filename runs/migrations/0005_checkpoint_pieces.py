from django.db import migrations, models

import core.columns


class Migration(migrations.Migration):
    dependencies = [("runs", "0004_threads")]

    operations = [
        migrations.RemoveField(
            model_name="checkpoint",
            name="state",
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="depth",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="fresh",
            field=models.BinaryField(default=b""),
        ),
        migrations.AddField(
            model_name="checkpoint",
            name="pieces",
            field=core.columns.DataColumn(default=list),
        ),
    ]
