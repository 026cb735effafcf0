from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0005_deleted_tags"),
    ]

    operations = [
        AddColumn(
            model_name="project",
            name="allowed_models",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="One provider:model on each line, or provider:* for all of a provider's. No call, fallback, PAL or learning uses any other. Empty allows every model.",
            ),
        ),
    ]
