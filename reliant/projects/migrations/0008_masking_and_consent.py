from django.db import migrations, models

from reliant.lib.columns import AddColumn


class Migration(migrations.Migration):
    dependencies = [
        ("projects", "0007_bound_keys"),
    ]

    operations = [
        AddColumn(
            model_name="enduser",
            name="opted_out",
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
        AddColumn(
            model_name="project",
            name="masked_kinds",
            field=models.TextField(
                db_default="private_key api_key card url_credentials password",
                default="private_key api_key card url_credentials password",
                editable=False,
            ),
        ),
        migrations.AlterField(
            model_name="apikey",
            name="can_manage",
            field=models.BooleanField(
                default=False,
                help_text="Every key can call models, add to memory and read what a model would be shown. This one can also list, change or delete what is stored, and use the privacy routes.",
            ),
        ),
        migrations.AddIndex(
            model_name="enduser",
            index=models.Index(
                condition=models.Q(("opted_out", True)), fields=["project"], name="people_opted_out"
            ),
        ),
    ]
