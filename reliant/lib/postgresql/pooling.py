"""Borrowing a connection, for the ORM and for hand-written statements alike."""

import select
from typing import Any

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

# Long enough to ride out a restart of the database, or a burst of calls.
WAIT_SECONDS = 10
# Once that was in vain, waiting calls would only pile up. This spans the pool's next attempt.
WAIT_SECONDS_IN_AN_OUTAGE = 2


def borrow(pool: ConnectionPool[Any]) -> psycopg.Connection[Any]:
    """Passes over connections that the server has closed.

    Otherwise a restart would fail the calls that were waiting for a model meanwhile, with the
    database already back. Django's own CONN_HEALTH_CHECKS costs a round trip each time.
    """
    if pool.closed:
        pool.open()
    try:
        while not _is_alive(connection := pool.getconn()):
            pool.putconn(connection)
    except PoolTimeout:
        pool.timeout = WAIT_SECONDS_IN_AN_OUTAGE
        raise
    pool.timeout = WAIT_SECONDS
    return connection  # type: ignore[no-any-return]


def _is_alive(connection: psycopg.Connection[Any]) -> bool:
    try:
        # An idle connection has something to read only if the server has spoken unasked.
        socket = select.poll()
        socket.register(connection.fileno(), select.POLLIN)
        if socket.poll(0):
            ConnectionPool.check_connection(connection)
    except psycopg.OperationalError:
        return False
    return True
