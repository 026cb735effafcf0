from django.db import migrations, models

from reliant.lib.columns import AddColumn, TokenField


class Migration(migrations.Migration):
    dependencies = [
        ("privacy", "0003_one_retention_pass"),
    ]

    operations = [
        AddColumn(
            model_name="receipt",
            name="sealed_digest",
            field=TokenField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.AlterField(
            model_name="receipt",
            name="action",
            field=models.CharField(
                choices=[
                    ("erase", "Erase"),
                    ("export", "Export"),
                    ("opt_out", "Opt-out"),
                    ("opt_in", "Opt-in"),
                ],
                max_length=7,
            ),
        ),
    ]
