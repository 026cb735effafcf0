"""Hand-written statements on the sqlite3 driver itself."""

import sqlite3
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import Any

from reliant.lib.sqlite.pooling import Pool, pool

# SQLite's own wait is a sleep and a retry, under which a writer can starve. This one is a queue.
writer = threading.Lock()
# Holds one connection. A write empties the page cache of every connection but its own.
_writers_pool = Pool()


class _Placeholders(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return f":{name}"


@cache
def _named(statement: str) -> str:
    return statement % _Placeholders()


def _adapted(database: Any, params: Mapping[str, Any]) -> dict[str, Any]:
    adapt = database.ops.adapt_datetimefield_value
    return {name: adapt(v) if isinstance(v, datetime) else v for name, v in params.items()}


def fetch(database: Any, statement: str, params: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    held: sqlite3.Connection | None = database.connection
    connection = held or pool.borrow(database)
    try:
        return connection.execute(_named(statement), _adapted(database, params)).fetchall()
    finally:
        if not held:
            pool.give_back(connection)


def transact(
    database: Any, statements: Sequence[str], params: Mapping[str, Any]
) -> list[tuple[Any, ...]]:
    values = _adapted(database, params)
    with writer:
        connection = _writers_pool.borrow(database)
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                results = [connection.execute(_named(s), values).fetchall() for s in statements]
        finally:
            _writers_pool.give_back(connection)
    return results[-1]
