from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [("pals", "0003_conversations_own_threads")]

    operations = [
        AddColumn("pal", name, models.BooleanField(default=False, db_default=False))
        for name in ("memory_profile", "memory_recall")
    ]
