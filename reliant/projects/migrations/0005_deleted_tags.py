import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import reliant.lib.columns


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0004_people_by_arrival"),
    ]

    operations = [
        migrations.CreateModel(
            name="DeletedTag",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tag_id", reliant.lib.columns.TokenField(max_length=64)),
                ("was_theirs", models.BooleanField()),
                ("deleted_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "end_user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="deleted_tags",
                        to="projects.enduser",
                    ),
                ),
            ],
        ),
    ]
