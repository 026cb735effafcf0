import hashlib
import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from filelock import FileLock

from reliant.lib import sql, storage
from tests.support.server import ROOT


@contextmanager
def new_database(purpose, template=None):
    """DATABASE_URL for an empty database, or a copy. Blank on SQLite: use a new data folder."""
    if not sql.POSTGRESQL:
        yield ""
        return
    name = f"reliant_{purpose}_{os.getpid()}"
    with psycopg.connect(settings.POSTGRES_URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name} TEMPLATE {template or 'DEFAULT'}")
        try:
            yield urlsplit(settings.POSTGRES_URL)._replace(path=f"/{name}").geturl()
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def migrate(cache):
    """That takes seconds, so on SQLite later runs start from a copy in the `cache` folder."""
    if sql.POSTGRESQL:
        call_command("migrate", verbosity=0)
        return
    patterns = ("*/migrations/*.py", "reliant/*/migrations/*.py", "reliant/lib/columns.py")
    sources = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    copy = cache / hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    with FileLock(cache / "lock"):
        if copy.exists():
            shutil.copyfile(copy, storage.database_file())
        call_command("migrate", verbosity=0)
        if not copy.exists():
            connection.cursor().execute("VACUUM INTO %s", [str(copy)])
