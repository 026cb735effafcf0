from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0006_vectors"),
    ]

    operations = [
        AddColumn(
            model_name="conversationthread",
            name="summary_deleted",
            field=models.BooleanField(db_default=False, editable=False),
        ),
        AddColumn(
            model_name="conversationthread",
            name="withheld_clues",
            field=models.TextField(db_default="", editable=False),
        ),
        migrations.AddField(
            model_name="conversationthread",
            name="withheld_until",
            field=models.DateTimeField(editable=False, null=True),
        ),
        AddColumn(
            model_name="turn",
            name="withheld",
            field=models.SmallIntegerField(
                choices=[(0, "No"), (1, "Until Learned"), (2, "For Good")],
                db_default=0,
                editable=False,
            ),
        ),
    ]
