import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import reliant.lib.columns
import reliant.privacy.models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("projects", "0002_webhook_columns"),
    ]

    operations = [
        migrations.CreateModel(
            name="RetentionProgress",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="retention",
                        serialize=False,
                        to="projects.project",
                    ),
                ),
                ("executions_from", models.DateTimeField(null=True)),
                ("memory_days", models.PositiveIntegerField(null=True)),
                ("pass_began_at", models.DateTimeField(null=True)),
                ("newest_turn", models.BigIntegerField(default=0)),
                ("stage", models.PositiveSmallIntegerField(default=0)),
                ("cursor_at", models.DateTimeField(null=True)),
                ("cursor_id", reliant.lib.columns.TokenField(blank=True, max_length=64)),
            ],
            options={
                "verbose_name_plural": "retention progress",
            },
        ),
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    reliant.lib.columns.TokenField(
                        default=reliant.privacy.models.new_receipt_id,
                        editable=False,
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                (
                    "action",
                    models.CharField(
                        choices=[("erase", "Erase"), ("export", "Export")], max_length=6
                    ),
                ),
                ("subject_hash", reliant.lib.columns.TokenField(max_length=64)),
                (
                    "actor_kind",
                    models.CharField(
                        choices=[
                            ("key", "API key"),
                            ("staff", "Staff user"),
                            ("command", "Command"),
                        ],
                        max_length=7,
                    ),
                ),
                ("actor", models.CharField(max_length=150)),
                ("counts", reliant.lib.columns.JSONTextField(default=dict)),
                ("unattributed", reliant.lib.columns.JSONTextField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("completed_at", models.DateTimeField(null=True)),
                ("vacuum_owed", models.BooleanField(default=False)),
                (
                    "erasing",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to="projects.enduser",
                    ),
                ),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="receipts",
                        to="projects.project",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["project", "created_at", "id"], name="receipts_by_time"),
                    models.Index(fields=["project", "subject_hash"], name="receipts_by_subject"),
                    models.Index(
                        condition=models.Q(("completed_at", None)),
                        fields=["created_at"],
                        name="receipts_unfinished",
                    ),
                    models.Index(
                        condition=models.Q(("vacuum_owed", True)),
                        fields=["created_at"],
                        name="receipts_owing_vacuum",
                    ),
                ],
            },
        ),
    ]
