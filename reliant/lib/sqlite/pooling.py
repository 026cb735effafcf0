"""Open connections that no thread is using.

Opening one costs a millisecond, and one kept by each of a thousand threads costs 400 MB.
"""

import atexit
import os
import sqlite3
from collections import deque
from contextlib import suppress
from typing import Any

from django.db.backends.sqlite3.base import DatabaseWrapper

MAX_IDLE = 16


class Pool:
    """Never makes anyone wait: a thread with a connection may itself be waiting to write."""

    def __init__(self) -> None:
        self._idle: deque[sqlite3.Connection] = deque()
        atexit.register(self.close)
        # SQLite's locks do not survive a fork.
        os.register_at_fork(before=self.close)

    def borrow(self, database: Any) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            params = database.get_connection_params()
            opened: sqlite3.Connection = DatabaseWrapper.get_new_connection(database, params)
            opened.isolation_level = None
            return opened

    def give_back(self, connection: sqlite3.Connection) -> None:
        if connection.in_transaction or len(self._idle) >= MAX_IDLE:
            connection.close()
        else:
            self._idle.append(connection)

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


pool = Pool()
