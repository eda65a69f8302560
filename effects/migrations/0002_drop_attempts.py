from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("effects", "0001_initial")]
    operations = [migrations.DeleteModel(name) for name in ["Attempt"]]
