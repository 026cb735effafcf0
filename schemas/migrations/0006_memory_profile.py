from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [("schemas", "0005_every_kind_of_call")]

    operations = [
        AddColumn("schema", "memory_profile", models.BooleanField(default=False, db_default=False))
    ]
