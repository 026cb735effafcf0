import django.db.models.deletion
from django.db import migrations, models

import reliant.lib.columns
import reliant.lib.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0001_initial"),
        ("schemas", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ConversationThread",
            fields=[
                (
                    "id",
                    reliant.lib.columns.TokenField(
                        default=reliant.lib.ids.new_id,
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("external_id", models.TextField(blank=True)),
                ("external_digest", reliant.lib.columns.TokenField(max_length=64)),
                ("turn_count", models.PositiveIntegerField(default=0)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField()),
                ("last_active_at", models.DateTimeField()),
                (
                    "end_user",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="threads",
                        to="projects.enduser",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="projects.project",
                    ),
                ),
                (
                    "schema",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="schemas.schema"
                    ),
                ),
            ],
            options={
                "verbose_name": "thread",
            },
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("input", models.TextField()),
                ("output", models.TextField()),
                ("truncated", models.BooleanField(default=False)),
                ("output_truncated", models.BooleanField(default=False)),
                ("execution_id", reliant.lib.columns.TokenField(max_length=64, null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "thread",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="turns",
                        to="memory.conversationthread",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="conversationthread",
            index=models.Index(
                fields=["project", "last_active_at", "id"], name="threads_by_activity"
            ),
        ),
        migrations.AddConstraint(
            model_name="conversationthread",
            constraint=models.UniqueConstraint(
                fields=("end_user", "schema", "external_digest", "project"),
                name="one_thread_per_scope",
            ),
        ),
        migrations.AddConstraint(
            model_name="conversationthread",
            constraint=reliant.lib.columns.SameProject(
                field="schema", name="thread_in_its_schemas_project"
            ),
        ),
        migrations.AddConstraint(
            model_name="conversationthread",
            constraint=reliant.lib.columns.SameProject(
                field="end_user", name="thread_in_its_persons_project"
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(fields=["thread", "created_at", "id"], name="turns_in_order"),
        ),
    ]
