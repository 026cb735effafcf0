import django.db.models.deletion
from django.db import migrations, models

import reliant.lib.columns


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0010_chats"),
    ]

    operations = [
        migrations.CreateModel(
            name="RecentTurn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", reliant.lib.columns.TokenField(max_length=64)),
                ("block", reliant.lib.columns.JSONTextField(null=True)),
                ("saved_at", models.DateTimeField(db_index=True)),
                (
                    "thread",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="memory.conversationthread",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="memory.turn",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("thread", "key"), name="one_recent_turn_per_key"
                    ),
                    reliant.lib.columns.DeletedWith(
                        field="thread", name="recent_turn_goes_with_its_thread"
                    ),
                ],
            },
        ),
    ]
