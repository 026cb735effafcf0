"""Model fields, constraints and migration steps that behave the same on SQLite and PostgreSQL."""

import json
from typing import Any, TypeVar

from django.db import migrations, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.backends.ddl_references import Statement, Table

from reliant.lib import jsontext

_Set = TypeVar("_Set")
_Get = TypeVar("_Get")


class TokenField(models.CharField[_Set, _Get]):
    """An id or a digest: only ever compared whole."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{"max_length": 64, **kwargs})

    def db_type(self, connection: BaseDatabaseWrapper) -> str:
        # Spelled "varchar", PostgreSQL would be given a second index, for LIKE.
        return f"character varying({self.max_length})"


class JSONTextField(models.Field[Any, Any]):
    """JSON kept as text, because jsonb reorders keys and refuses NUL. None is stored as NULL."""

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else jsontext.dumps(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


class _ForeignKey(models.BaseConstraint):
    """A foreign key that Django has no way to declare."""

    template: str

    def __init__(self, *, field: str, name: str) -> None:
        super().__init__(name=name)
        self.field = field

    def constraint_sql(self, model: Any, schema_editor: Any) -> str:
        quote = schema_editor.quote_name
        field = model._meta.get_field(self.field)
        keys = self.template.format(
            column=quote(field.column), table=quote(field.related_model._meta.db_table)
        )
        return f"CONSTRAINT {quote(self.name)} FOREIGN KEY {keys} DEFERRABLE INITIALLY DEFERRED"

    def create_sql(self, model: Any, schema_editor: Any) -> Any:
        return Statement(
            "ALTER TABLE %(table)s ADD %(constraint)s",
            table=Table(model._meta.db_table, schema_editor.quote_name),
            constraint=self.constraint_sql(model, schema_editor),
        )

    def remove_sql(self, model: Any, schema_editor: Any) -> Any:
        quote = schema_editor.quote_name
        # PostgreSQL alters no table while checks of a deferred constraint are pending.
        return (
            f"SET CONSTRAINTS {quote(self.name)} IMMEDIATE; "
            f"ALTER TABLE {quote(model._meta.db_table)} DROP CONSTRAINT {quote(self.name)}"
        )

    def validate(self, *args: Any, **kwargs: Any) -> None:
        """Left to the database: no form lets anyone choose both sides."""

    def deconstruct(self) -> Any:
        path, args, kwargs = super().deconstruct()
        return path, args, {**kwargs, "field": self.field}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ForeignKey) and self.deconstruct() == other.deconstruct()


class SameProject(_ForeignKey):
    """The row that `field` points to is in this row's project: a two-column foreign key.

    The other table needs a unique constraint on (id, project).
    """

    template = "({column}, project_id) REFERENCES {table} (id, project_id)"


class DeletedWith(_ForeignKey):
    """The database deletes this row with the one that `field` points to, whoever deletes that.

    Django's own cascade would load every row that it deletes. Give the field DO_NOTHING.
    """

    template = "({column}) REFERENCES {table} (id) ON DELETE CASCADE"


class AddColumn(migrations.AddField):
    """For a field with a `db_default`. Given AddField, Django copies the whole table on SQLite."""

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        model = after.apps.get_model(app_label, self.model_name)
        BaseDatabaseSchemaEditor.add_field(editor, model, model._meta.get_field(self.name))


class FinishSQL(migrations.RunPython):
    """Runs the SQL that Django has put off. The `migrate` command adds it to every migration.

    With any left, Django records the migration only after its transaction has ended. An
    interruption between the two would leave it applied, unrecorded, and unable to run again.
    """

    def __init__(self) -> None:
        super().__init__(self.run, migrations.RunPython.noop)

    @staticmethod
    def run(apps: Any, editor: BaseDatabaseSchemaEditor) -> None:
        while editor.deferred_sql:
            editor.execute(editor.deferred_sql.pop(0), None)
