from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

from reliant.lib.sqlite import wal
from reliant.lib.sqlite.pooling import pool


class DatabaseWrapper(base.DatabaseWrapper):
    def get_connection_params(self) -> dict[str, Any]:
        wal.keep_short(self.settings_dict["NAME"])
        return super().get_connection_params()

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._cursors: WeakSet[Any] = WeakSet()
        return pool.borrow(self)

    def create_cursor(self, name: Any = None) -> Any:
        cursor = super().create_cursor(name)
        self._cursors.add(cursor)
        return cursor

    def close(self) -> None:
        # In a transaction it is really closed, which rolls that back.
        if self.connection is not None and not self.in_atomic_block:
            self.validate_thread_sharing()
            connection, self.connection = self.connection, None
            with self.wrap_database_errors:
                # A half-read cursor would show the next borrower the database as it was.
                for cursor in list(self._cursors):
                    cursor.close()
                pool.give_back(connection)
        super().close()
