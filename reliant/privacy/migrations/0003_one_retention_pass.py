from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("privacy", "0002_receipt_ties")]

    operations = [
        migrations.RemoveField("retentionprogress", "stage"),
        migrations.AddField("retentionprogress", "passing", models.BooleanField(default=False)),
        # So that a pass which was under way begins again.
        migrations.RunSQL(
            "UPDATE privacy_retentionprogress SET pass_began_at = NULL", migrations.RunSQL.noop
        ),
    ]
