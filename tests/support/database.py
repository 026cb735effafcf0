import os
from contextlib import contextmanager
from urllib.parse import urlsplit

import psycopg
from django.conf import settings

from reliant.lib import sql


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
