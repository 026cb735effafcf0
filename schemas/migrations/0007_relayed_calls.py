from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("schemas", "0006_memory_profile"),
    ]

    operations = [
        migrations.AlterField(
            model_name="execution",
            name="kind",
            field=models.CharField(
                choices=[
                    ("execute", "Execute"),
                    ("reply", "A PAL's reply"),
                    ("relay", "A relayed call"),
                    ("learning", "Learning"),
                ],
                db_default="execute",
                max_length=10,
            ),
        ),
    ]
