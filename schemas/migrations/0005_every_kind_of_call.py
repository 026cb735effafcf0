from typing import Any

from django.db import OperationalError, migrations, models
from django.db.backends.base.base import BaseDatabaseWrapper

from reliant.lib.columns import AddColumn

KINDS = [("execute", "Execute"), ("reply", "A PAL's reply"), ("learning", "Learning")]


class AllowNull(migrations.AlterField):
    """For a field that gains only `null=True`, without Django's copy of the table on SQLite.

    This is the second procedure in sqlite.org/lang_altertable.html#otheralter.
    """

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        meta = before.apps.get_model(app_label, self.model_name)._meta
        if editor.connection.vendor != "sqlite" or not self._edit_schema(editor.connection, meta):
            super().database_forwards(app_label, editor, before, after)

    def _edit_schema(self, connection: BaseDatabaseWrapper, meta: Any) -> bool:
        field = meta.get_field(self.name)
        column = f'"{field.column}" {field.db_type(connection)}'
        with connection.cursor() as cursor:
            [version] = cursor.execute("PRAGMA schema_version").fetchone()
            cursor.execute("PRAGMA writable_schema=ON")
            try:
                cursor.execute(
                    "UPDATE sqlite_master SET sql = replace(sql, %s, %s) WHERE name = %s",
                    [f"{column} NOT NULL", f"{column} NULL", meta.db_table],
                )
                cursor.execute(f"PRAGMA schema_version={version + 1}")
            except OperationalError:
                # A library in defensive mode, as Apple's is, refuses.
                return False
            finally:
                cursor.execute("PRAGMA writable_schema=RESET")
        return True


class Migration(migrations.Migration):
    dependencies = [("schemas", "0004_cached_tokens")]

    operations = [
        migrations.RemoveIndex("execution", "executions_by_time"),
        AddColumn(
            "execution",
            "kind",
            models.CharField(choices=KINDS, db_default="execute", max_length=10),
        ),
        AllowNull(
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
    ]
