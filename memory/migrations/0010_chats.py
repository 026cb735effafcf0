from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0009_profiles"),
        ("projects", "0005_deleted_tags"),
        ("schemas", "0006_memory_profile"),
    ]

    operations = [
        migrations.AlterField(
            model_name="conversationthread",
            name="kind",
            field=models.CharField(
                choices=[("execute", "Execute"), ("pal", "PAL"), ("chat", "Chat")],
                db_default="execute",
                max_length=10,
            ),
        ),
        migrations.AddConstraint(
            model_name="conversationthread",
            constraint=models.UniqueConstraint(
                condition=models.Q(("kind", "chat")),
                fields=("end_user", "external_digest", "project"),
                name="one_chat_per_scope",
            ),
        ),
    ]
