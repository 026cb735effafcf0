"""Hand-written statements, prepared, on psycopg's own cursor. Django's binds on the client."""

from collections.abc import Mapping
from typing import Any

import psycopg
from django.conf import settings

from reliant.lib.postgresql.pooling import borrow


def fetch(database: Any, statement: str, params: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    rows: list[tuple[Any, ...]] = []

    def execute() -> int:
        nonlocal rows
        held = database.connection
        connection = held or borrow(database.pool)
        try:
            prepare = not settings.BEHIND_PGBOUNCER
            cursor = psycopg.Cursor(connection).execute(statement, params, prepare=prepare)
            rows = cursor.fetchall() if cursor.rownumber is not None else []
        finally:
            if not held:
                database.pool.putconn(connection)
        return len(rows)

    database.lock_waits.run(statement, execute)
    return rows
