import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import reliant.lib.columns
import reliant.lib.ids


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Schema",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("slug", models.CharField(max_length=100)),
                (
                    "memory_enabled",
                    models.BooleanField(
                        default=False, help_text="Every call that has an end_user_id uses memory."
                    ),
                ),
                (
                    "memory_window",
                    models.PositiveIntegerField(
                        default=10, help_text="How many of the latest turns the model is shown."
                    ),
                ),
                (
                    "memory_recall",
                    models.BooleanField(
                        default=False,
                        help_text="Also show the older turns that matter to each prompt.",
                    ),
                ),
                ("is_active", models.BooleanField(default=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "project",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to="projects.project"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SchemaVersion",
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
                ("public_id", reliant.lib.columns.TokenField(max_length=64)),
                ("number", models.PositiveIntegerField()),
                ("name", models.CharField(max_length=200)),
                ("description", models.TextField(blank=True)),
                ("definition", reliant.lib.columns.JSONTextField()),
                ("system_prompt", models.TextField(blank=True)),
                ("examples", reliant.lib.columns.JSONTextField(default=list)),
                ("safe_fallback", reliant.lib.columns.JSONTextField(null=True)),
                ("fallback_providers", reliant.lib.columns.JSONTextField(default=list)),
                ("quality_criteria", models.TextField(blank=True)),
                ("quality_threshold", models.FloatField(default=0.7)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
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
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="versions",
                        to="schemas.schema",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="schema",
            name="latest",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="schemas.schemaversion",
            ),
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                (
                    "id",
                    reliant.lib.columns.TokenField(
                        max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("conversation_id", reliant.lib.columns.TokenField(max_length=64, null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("SUCCESS", "Success"),
                            ("FALLBACK", "Fallback"),
                            ("FAILED", "Failed"),
                        ],
                        max_length=8,
                    ),
                ),
                ("provider", models.CharField(max_length=20)),
                ("model", models.CharField(max_length=200)),
                ("attempts", models.PositiveIntegerField()),
                ("latency_ms", models.PositiveIntegerField()),
                ("input_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                ("quality_score", models.FloatField(null=True)),
                ("attempt_log", reliant.lib.columns.JSONTextField()),
                ("content", reliant.lib.columns.JSONTextField(null=True)),
                ("memory", reliant.lib.columns.JSONTextField(null=True)),
                ("created_at", models.DateTimeField()),
                (
                    "end_user",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="projects.enduser",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="projects.project",
                    ),
                ),
                (
                    "version",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="schemas.schemaversion",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="schemaversion",
            constraint=models.UniqueConstraint(
                fields=("project", "public_id"), name="one_version_per_id"
            ),
        ),
        migrations.AddConstraint(
            model_name="schemaversion",
            constraint=models.UniqueConstraint(
                fields=("schema", "number"), name="one_version_per_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="schema",
            constraint=models.UniqueConstraint(
                condition=models.Q(("is_active", True)),
                fields=("project", "slug"),
                name="one_active_schema_per_slug",
            ),
        ),
        migrations.AddConstraint(
            model_name="schema",
            constraint=models.UniqueConstraint(fields=("id", "project"), name="schema_in_project"),
        ),
        migrations.AddConstraint(
            model_name="schema",
            constraint=models.CheckConstraint(
                condition=models.Q(("memory_window__gte", 1)), name="window_has_turns"
            ),
        ),
        migrations.AddConstraint(
            model_name="schemaversion",
            constraint=reliant.lib.columns.SameProject(
                field="schema", name="version_in_its_schemas_project"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["project", "created_at", "id"], name="executions_by_time"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                fields=["version", "created_at", "id"], name="executions_by_version"
            ),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["end_user"], name="executions_by_person"),
        ),
    ]
