"""Drops what memory's migration 0005 has copied to threads and turns."""

from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [("memory", "0005_one_memory"), ("pals", "0002_fact_stands_alone")]

    operations = [
        migrations.DeleteModel("Message"),
        migrations.RemoveConstraint("conversation", "conversation_in_its_persons_project"),
        migrations.RemoveIndex("conversation", "conversations_by_date"),
        migrations.RemoveField("conversation", "end_user"),
        migrations.RemoveField("conversation", "summary"),
        migrations.RemoveField("conversation", "last_active_at"),
        AddColumn("conversation", "greeted", models.BooleanField(db_default=False)),
        migrations.RunSQL(
            "UPDATE pals_conversation SET greeted = true WHERE message_count % 2 = 1"
        ),
        migrations.RemoveField("conversation", "message_count"),
        AddColumn("conversation", "awaited_replies", models.PositiveIntegerField(db_default=0)),
        migrations.AddField("conversation", "awaited_until", models.DateTimeField(null=True)),
        migrations.AlterField(
            "conversation",
            "id",
            models.OneToOneField(
                "memory.conversationthread",
                models.CASCADE,
                db_column="id",
                editable=False,
                primary_key=True,
                serialize=False,
            ),
        ),
        migrations.RenameField("conversation", "id", "thread"),
        migrations.AddIndex(
            "conversation",
            models.Index(fields=["project", "created_at", "thread"], name="conversations_by_date"),
        ),
    ]
