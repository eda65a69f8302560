from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("runs", "0002_people")]
    operations = [migrations.DeleteModel(name) for name in ["Checkpoint", "Step"]]
