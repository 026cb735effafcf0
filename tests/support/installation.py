"""A database and a data folder, seen from outside as an operator sees them."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support.api import Api
from tests.support.server import manage


class Installation:
    def __init__(self, database_url, data_dir):
        """A blank URL means SQLite."""
        self.url, self.data_dir = database_url, Path(data_dir)
        self.environ = {"DATABASE_URL": database_url, "RELIANT_DATA_DIR": str(data_dir)}

    @classmethod
    def of_this_test(cls):
        return cls(os.environ["DATABASE_URL"], os.environ["RELIANT_DATA_DIR"])

    def manage(self, *arguments):
        """What a command printed. It has to succeed."""
        run = manage(*arguments, **self.environ)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def new_project(self, name):
        return Api(None, self.manage("create_project", name).split()[-1])

    def query(self, statement):
        if self.url:
            connection = psycopg.connect(self.url, autocommit=True)
        else:
            file = self.data_dir / "reliant.sqlite3"
            connection = sqlite3.connect(file, timeout=60, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []
