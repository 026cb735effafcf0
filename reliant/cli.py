import os
import sqlite3
import sys

import psycopg
from django import db
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line


def _explain(error: Exception) -> str | None:
    if isinstance(error, ImproperlyConfigured):
        return str(error)
    if any(isinstance(each, psycopg.OperationalError) for each in (error, error.__cause__)):
        cause = str(error).partition("\n")[0].rstrip(".")
        return f"PostgreSQL failed: {cause}. Check DATABASE_URL, the server and its disk."
    # It reads the settings, which are chosen only in `main`.
    from reliant.lib import storage

    return storage.explain(error)


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reliant.settings")
    try:
        execute_from_command_line(sys.argv)
    except (ImproperlyConfigured, OSError, db.Error, sqlite3.Error, psycopg.Error) as error:
        if "--traceback" in sys.argv or not (problem := _explain(error)):
            raise
        sys.exit(f"CommandError: {problem}")
