"""Sees every statement at the driver, the hand-written ones that bypass Django included."""

from contextlib import contextmanager
from unittest.mock import patch

import psycopg

from reliant.lib import sql
from reliant.lib.sqlite.pooling import Pool
from reliant.projects import keys


@contextmanager
def statements():
    # With the clock stopped no key's lease runs out, so the count does not depend on timing.
    with patch.object(keys, "monotonic", lambda: 0), _recording() as seen:
        yield seen


@contextmanager
def _recording():
    seen = []
    if sql.POSTGRESQL:
        execute = psycopg.Cursor.execute

        def recording(cursor, query, *args, **kwargs):
            seen.append(str(query))
            return execute(cursor, query, *args, **kwargs)

        with patch.object(psycopg.Cursor, "execute", recording):
            yield seen
        return
    borrow, borrowed = Pool.borrow, []

    def watch(connection):
        connection.set_trace_callback(seen.append)
        borrowed.append(connection)
        return connection

    sql.release_connection()
    try:
        with patch.object(Pool, "borrow", lambda *arguments: watch(borrow(*arguments))):
            yield seen
    finally:
        for connection in borrowed:
            connection.set_trace_callback(None)
