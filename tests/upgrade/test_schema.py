"""`makemigrations --check` compares the models with what migrations say, not with what they do."""

from django.apps import apps
from django.db import connection


def test_the_migrated_tables_are_those_of_the_models():
    look = connection.introspection
    with connection.cursor() as cursor:
        tables = {name for name in look.table_names(cursor) if not name.startswith("huey_")}
        assert tables - {"django_migrations"} == set(look.django_table_names())
        for model in apps.get_models(include_auto_created=True):
            meta, table = model._meta, model._meta.db_table
            fields = meta.concrete_fields
            columns = {
                each.name: each.null_ok for each in look.get_table_description(cursor, table)
            }
            assert columns == {field.column: field.null for field in fields}, table

            found = look.get_constraints(cursor, table)
            assert {each.name for each in meta.indexes} <= set(found), table
            links = {
                (each["columns"][0], each["foreign_key"][0])
                for each in found.values()
                if each["foreign_key"]
            }
            indexed = {
                each["columns"][0]
                for each in found.values()
                if each["columns"] and (each["index"] or each["unique"] or each["primary_key"])
            }
            assert {field.column for field in fields if field.db_index} <= indexed, table
            relations = {
                (field.column, field.related_model._meta.db_table): field.db_constraint
                for field in fields
                if field.is_relation
            }
            needed = {link for link, constrained in relations.items() if constrained}
            assert needed <= links <= set(relations), table
