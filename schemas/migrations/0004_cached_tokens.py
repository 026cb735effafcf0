from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [("schemas", "0003_rollups")]

    operations = [
        AddColumn(model, name, models.BigIntegerField(db_default=0))
        for model in ("execution", "dailyrollup")
        for name in ("cache_read_tokens", "cache_write_tokens")
    ]
