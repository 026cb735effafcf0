"""Runs the few hand-written statements of the hot path, where building ORM queries costs most.

Statements name their parameters as %(name)s, and join the caller's transaction if there is one.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from functools import cache
from typing import Any

import psycopg
from django.conf import settings
from django.db import connections, transaction

from reliant.lib import prepared
from reliant.lib.postgresql.pooling import borrow

Row = tuple[Any, ...]

POSTGRESQL = settings.DATABASES["default"]["ENGINE"].endswith("postgresql")

# Follows a column of integers. `ids` is a JSON array, so one statement serves any number of them.
AMONG_IDS = (
    "= ANY(translate(%(ids)s, '[]', '{}')::bigint[])"
    if POSTGRESQL
    else "IN (SELECT value FROM json_each(%(ids)s))"
)

# SQLite's own wait is a sleep and a retry, under which a writer can starve. This one is a queue.
sqlite_writer = threading.Lock()


@cache
def _pool() -> Any:
    pool = connections["default"].pool  # type: ignore[attr-defined]
    pool.open()
    return pool


def connect() -> psycopg.Connection[Any]:
    """A connection to PostgreSQL from outside the pool."""
    params = connections["default"].get_connection_params()
    params.update(cursor_factory=None, context=None)
    return psycopg.connect(**params)


def fetch(statement: str, params: Mapping[str, Any]) -> list[Row]:
    database = connections["default"]
    if not POSTGRESQL:
        adapt = database.ops.adapt_datetimefield_value
        params = {k: adapt(v) if isinstance(v, datetime) else v for k, v in params.items()}
        with database.cursor() as cursor:
            rows: list[Row] = cursor.execute(statement, params).fetchall()
            return rows
    with database.wrap_database_errors:
        if database.connection is not None:
            return prepared.execute(database.connection, statement, params)
        borrowed = borrow(_pool())
        try:
            return prepared.execute(borrowed, statement, params)
        finally:
            _pool().putconn(borrowed)


@contextmanager
def atomic() -> Iterator[None]:
    """A transaction for frequent writers, who on SQLite take their turn in the queue."""
    queues = not POSTGRESQL and not connections["default"].in_atomic_block
    with sqlite_writer if queues else nullcontext(), transaction.atomic():
        yield


def write(statements: Sequence[str], params: Mapping[str, Any]) -> list[Row]:
    """Run the statements as one transaction, and return the rows of the last."""
    if POSTGRESQL and len(statements) == 1:
        return fetch(statements[0], params)
    if connections["default"].in_atomic_block:
        return [fetch(statement, params) for statement in statements][-1]
    with atomic():
        return write(statements, params)


def release_connection() -> None:
    """Hand the connection back to the pool before a long wait, such as a model call."""
    if POSTGRESQL and (database := connections["default"]).connection is not None:
        database.close()


def drop_broken_connections() -> None:
    """After one failure, find the connections that died with no goodbye, as in a failover."""
    if POSTGRESQL:
        _pool().check()
