from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0001_initial"),
        ("schemas", "0001_initial"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="execution",
            name="executions_by_person",
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(
                fields=["end_user", "created_at", "id"], name="executions_by_person"
            ),
        ),
    ]
