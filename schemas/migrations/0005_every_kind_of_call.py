from django.db import migrations, models

from reliant.lib.columns import AddColumn, FinishSQL

KINDS = [("execute", "Execute"), ("reply", "A PAL's reply"), ("learning", "Learning")]


class Migration(migrations.Migration):
    dependencies = [("schemas", "0004_cached_tokens")]

    operations = [
        migrations.RemoveIndex("execution", "executions_by_time"),
        AddColumn(
            "execution",
            "kind",
            models.CharField(choices=KINDS, db_default="execute", max_length=10),
        ),
        migrations.AlterField(
            "execution",
            "version",
            models.ForeignKey(
                "schemas.schemaversion",
                models.PROTECT,
                null=True,
                db_index=False,
                db_constraint=False,
            ),
        ),
        migrations.AddIndex(
            "execution",
            models.Index(
                fields=["project", "created_at", "id", "status", "version", "kind"],
                name="executions_by_time",
            ),
        ),
        migrations.AddIndex(
            "execution",
            models.Index(
                condition=models.Q(version=None),
                fields=["conversation_id"],
                name="executions_by_conversation",
            ),
        ),
        migrations.RemoveConstraint("dailyrollup", "one_rollup_per_kind_and_day"),
        AddColumn("dailyrollup", "kind", models.CharField(db_default="execute", max_length=10)),
        migrations.AddConstraint(
            "dailyrollup",
            models.UniqueConstraint(
                fields=("project", "day", "version_id", "provider", "model", "status", "kind"),
                name="one_rollup_per_kind_and_day",
            ),
        ),
        FinishSQL(),
    ]
