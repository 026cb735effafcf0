from django.db import migrations, models


def add_count(model: str, name: str) -> migrations.RunSQL:
    """For AddField, Django would copy the whole table on SQLite. This touches no row."""
    return migrations.RunSQL(
        f"ALTER TABLE schemas_{model} ADD COLUMN {name} bigint DEFAULT 0 NOT NULL",
        f"ALTER TABLE schemas_{model} DROP COLUMN {name}",
        state_operations=[migrations.AddField(model, name, models.BigIntegerField(db_default=0))],
    )


class Migration(migrations.Migration):
    dependencies = [("schemas", "0003_rollups")]

    operations = [
        add_count(model, name)
        for model in ("execution", "dailyrollup")
        for name in ("cache_read_tokens", "cache_write_tokens")
    ]
