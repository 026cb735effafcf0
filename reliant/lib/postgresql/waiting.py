"""Keeps statements that wait for a row's lock from taking every connection of the pool.

Half the pool may wait in PostgreSQL for as long as it takes. A statement beyond those gives up
after a moment, hands its connection back, and is run again later. Its caller sees only a delay.

That is not possible once a transaction has locked or changed something. So of the other half, one
project's transactions get only a part.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import psycopg
from django.db import OperationalError

from reliant.lib.postgresql.pooling import borrow

LOCK_TIMEOUT = "10ms"
# How long a statement that holds no connection waits for a place in the first half.
PLACE_SECONDS = 0.05
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 20

# Whom the current thread works for.
project: ContextVar[int | None] = ContextVar("project", default=None)

_QUERY = re.compile(r"\s*\(*(SELECT|WITH|INSERT|UPDATE|DELETE)\b")
_LOCKING_WORDS = ("INSERT", "UPDATE", "DELETE", "SHARE", "pg_advisory")


@cache
def _patient(pool_size: int) -> threading.Semaphore:
    return threading.Semaphore(max(1, pool_size // 2))


@cache
def _transactions(pool_size: int, project_id: int | None) -> threading.Semaphore:
    return threading.Semaphore(max(1, pool_size * 3 // 10))


def is_lock_timeout(error: Exception) -> bool:
    return isinstance(error.__cause__ or error, psycopg.errors.LockNotAvailable)


class LockWaits:
    """Belongs to one of Django's connections, and so to one thread."""

    def __init__(self, database: Any) -> None:
        self._database = database
        self._semaphore: threading.Semaphore | None = None
        # The connection has something that another would lack: locks, changes or a savepoint.
        self._in_use = False
        # A server-side cursor can outlive a transaction.
        self.has_cursor = False

    def end_transaction(self) -> None:
        if self._semaphore:
            self._semaphore.release()
        self._semaphore, self._in_use = None, False

    def run(self, statement: str, execute: Callable[[], int]) -> None:
        """`execute` runs it on the connection that Django then has, and returns its row count."""
        database = self._database
        in_transaction = database.connection is not None and not database.connection.autocommit
        if self._in_use or self.has_cursor or not _QUERY.match(statement):
            self._in_use = in_transaction
            execute()
        elif not any(word in statement for word in _LOCKING_WORDS):
            execute()
        else:
            try:
                rows = self._run_in_turn(execute, in_transaction)
                # A SELECT that found nothing has locked nothing.
                self._in_use = in_transaction and bool(rows or not statement.startswith("SELECT"))
            finally:
                if not self._in_use:
                    self.end_transaction()

    def _run_in_turn(self, execute: Callable[[], int], in_transaction: bool) -> int:
        pool = self._database.pool
        patient, pause = _patient(pool.max_size), FIRST_PAUSE_SECONDS
        # In a busy server a place is soon free, and the other way takes four round trips.
        if self._take(patient, 0 if self._database.connection else PLACE_SECONDS):
            return execute()
        self._database.ensure_connection()
        while True:
            if not in_transaction or self._take(_transactions(pool.max_size, project.get())):
                try:
                    return self._run_briefly(execute, in_transaction)
                except (psycopg.OperationalError, OperationalError) as error:
                    if not is_lock_timeout(error):
                        raise
                    self.end_transaction()
            with self._without_connection():
                while not self._take(patient, pause):
                    pause = min(4 * pause, LONGEST_PAUSE_SECONDS)
                    # Those who are not waiting for a lock go first.
                    if not pool.get_stats()["requests_waiting"]:
                        break
            if self._semaphore:
                return execute()

    def _take(self, semaphore: threading.Semaphore, seconds: float = 0) -> bool:
        if taken := semaphore.acquire(timeout=seconds):
            self._semaphore = semaphore
        return taken

    def _run_briefly(self, execute: Callable[[], int], in_transaction: bool) -> int:
        connection = self._database.connection
        # Only for the transaction, since PgBouncer lends the session to others.
        with nullcontext() if in_transaction else connection.transaction():
            connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
            rows = execute()
            if in_transaction:
                connection.execute("SET LOCAL lock_timeout TO DEFAULT")
        return rows

    @contextmanager
    def _without_connection(self) -> Iterator[None]:
        """Any transaction has only read so far, so it can go on as a new one."""
        database = self._database
        connection, database.connection = database.connection, None
        autocommit = connection.autocommit
        try:
            connection.rollback()
            connection.autocommit = True
        finally:
            database.pool.putconn(connection)
        try:
            yield
            database.connection = borrow(database.pool)
        except BaseException:
            # As Django marks a connection that is lost, so that the transaction cannot commit.
            database.closed_in_transaction = database.needs_rollback = database.in_atomic_block
            raise
        database.connection.autocommit = autocommit
