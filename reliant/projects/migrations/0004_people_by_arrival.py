from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0003_people_being_erased"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="enduser",
            index=models.Index(fields=["project", "created_at", "id"], name="people_by_arrival"),
        ),
    ]
