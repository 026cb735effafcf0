from typing import Any

from django.db import migrations

import reliant.lib.columns


def reopen_until_vacuumed(apps: Any, schema_editor: Any) -> None:
    """An erasure used to count as complete before SQLite's file was rebuilt."""
    apps.get_model("privacy", "Receipt").objects.filter(vacuum_owed=True).update(completed_at=None)


class Migration(migrations.Migration):
    dependencies = [
        ("privacy", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="receipt",
            name="ties",
            field=reliant.lib.columns.JSONTextField(null=True),
        ),
        migrations.RunPython(reopen_until_vacuumed, migrations.RunPython.noop),
    ]
