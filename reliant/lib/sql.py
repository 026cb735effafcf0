"""Runs the few hand-written statements of the hot path, where building ORM queries costs most.

Statements name their parameters as %(name)s, and join the caller's transaction if there is one.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import psycopg
from django.conf import settings
from django.db import OperationalError, connections, transaction

from reliant.lib.postgresql import statements as postgresql
from reliant.lib.postgresql import waiting
from reliant.lib.sqlite import statements as sqlite

Row = tuple[Any, ...]

POSTGRESQL = settings.DATABASES["default"]["ENGINE"].endswith("postgresql")

project = waiting.project
sqlite_writer = sqlite.writer
_driver = postgresql if POSTGRESQL else sqlite


def connect() -> psycopg.Connection[Any]:
    """A connection to PostgreSQL from outside the pool."""
    params = connections["default"].get_connection_params()
    params.update(cursor_factory=None, context=None)
    return psycopg.connect(**params)


def fetch(statement: str, params: Mapping[str, Any]) -> list[Row]:
    database = connections["default"]
    with database.wrap_database_errors:
        rows: list[Row] = _driver.fetch(database, statement, params)
    return rows


@contextmanager
def atomic(*, savepoint: bool = True) -> Iterator[None]:
    """Every transaction is opened here, so that on SQLite each writer takes its turn in a queue."""
    queues = not POSTGRESQL and not connections["default"].in_atomic_block
    with sqlite_writer if queues else nullcontext(), transaction.atomic(savepoint=savepoint):
        yield


@contextmanager
def unless_locked() -> Iterator[None]:
    """A transaction for a sweep: if a row that it needs is locked, it is left to the next sweep."""
    try:
        with atomic():
            if POSTGRESQL:
                connections["default"].cursor().execute("SET LOCAL lock_timeout = '50ms'")
            yield
    except OperationalError as error:
        if not waiting.is_lock_timeout(error):
            raise


def write(statements: Sequence[str], params: Mapping[str, Any]) -> list[Row]:
    """Run the statements as one transaction, and return the rows of the last.

    PostgreSQL is given just one, with the steps inside WITH, which SQLite does not allow.
    """
    if POSTGRESQL:
        [statement] = statements
        return fetch(statement, params)
    database = connections["default"]
    if database.in_atomic_block:
        return [fetch(statement, params) for statement in statements][-1]
    with database.wrap_database_errors:
        return sqlite.transact(database, statements, params)


@contextmanager
def sqlite_pragmas(**values: int | str) -> Iterator[None]:
    """Change settings of this thread's connection for a while. On PostgreSQL, do nothing."""
    if POSTGRESQL:
        yield
        return
    with connections["default"].cursor() as cursor:
        usual = {name: cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in values}
        try:
            for name, value in values.items():
                cursor.execute(f"PRAGMA {name} = {value}")
            yield
        finally:
            for name, value in usual.items():
                cursor.execute(f"PRAGMA {name} = {value}")


def release_connection() -> None:
    """Hand the connection back to the pool before a long wait, such as a model call."""
    if (database := connections["default"]).connection is not None:
        # Django would roll the transaction back, and say nothing.
        database.validate_no_atomic_block()
        database.close()


def drop_broken_connections() -> None:
    """After one failure, find the connections that died with no goodbye, as in a failover."""
    if POSTGRESQL:
        connections["default"].pool.check()  # type: ignore[attr-defined]
