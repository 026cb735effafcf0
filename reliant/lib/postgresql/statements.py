"""Prepared statements on psycopg's own libpq layer.

A cursor gives up the GIL about five times for each statement, and with many threads each time is
a context switch. One blocking call gives it up once.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import psycopg
from django.conf import settings
from psycopg import errors, pq
from psycopg.adapt import PyFormat, Transformer

from reliant.lib.postgresql.pooling import borrow

_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_SUCCEEDED = (pq.ExecStatus.COMMAND_OK, pq.ExecStatus.TUPLES_OK)


@cache
def _numbered(statement: str) -> tuple[bytes, list[str], list[PyFormat]]:
    """The statement with $1, $2… for its placeholders, their names, and their formats."""
    names = list(dict.fromkeys(_PLACEHOLDER.findall(statement)))
    numbered = _PLACEHOLDER.sub(lambda match: f"${names.index(match[1]) + 1}", statement)
    return numbered.encode(), names, [PyFormat.AUTO] * len(names)


class _Session:
    """What one connection has prepared: a name for each statement and its parameters' types."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.transformer = Transformer(connection)
        self.names: dict[tuple[str, object], bytes] = {}


def fetch(database: Any, statement: str, params: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    if database.connection is not None:
        return execute(database.connection, statement, params)
    pool = database.pool
    connection = borrow(pool)
    try:
        return execute(connection, statement, params)
    finally:
        pool.putconn(connection)


def execute(
    connection: psycopg.Connection[Any], statement: str, params: Mapping[str, Any]
) -> list[tuple[Any, ...]]:
    session = vars(connection).get("reliant_session") or _start_session(connection)
    transformer, libpq = session.transformer, connection.pgconn
    query, names, formats = _numbered(statement)
    values: Any = transformer.dump_sequence([params[name] for name in names], formats)
    if not connection.autocommit and libpq.transaction_status == pq.TransactionStatus.IDLE:
        # psycopg leaves this to the transaction's first statement.
        _checked(libpq, libpq.exec_(b"BEGIN"))
    if settings.BEHIND_PGBOUNCER:
        result = libpq.exec_params(query, values, transformer.types, transformer.formats)
    else:
        key = statement, transformer.types
        if key not in session.names:
            name = b"reliant_%d" % len(session.names)
            _checked(libpq, libpq.prepare(name, query, transformer.types))
            session.names[key] = name
        result = libpq.exec_prepared(session.names[key], values, transformer.formats)
    transformer.set_pgresult(_checked(libpq, result))
    return transformer.load_rows(0, result.ntuples, tuple)


def _start_session(connection: psycopg.Connection[Any]) -> _Session:
    session = vars(connection)["reliant_session"] = _Session(connection)
    return session


def _checked(libpq: pq.abc.PGconn, result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status in _SUCCEEDED:
        return result
    if libpq.status == pq.ConnStatus.BAD:
        raise psycopg.OperationalError("The connection to the database was lost.")
    raise errors.error_from_result(result)
