from collections.abc import Callable
from typing import Any

from django.db.backends.postgresql import base

from reliant.lib.postgresql.pooling import borrow
from reliant.lib.postgresql.waiting import LockWaits


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.lock_waits = LockWaits(self)
        self.execute_wrappers.append(self._execute_in_turn)

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # Django connects without the pool to create a database.
        if self.pool is None:
            return super().get_new_connection(conn_params)
        return borrow(self.pool)

    def create_cursor(self, name: str | None = None) -> Any:
        self.lock_waits.has_cursor |= bool(name)
        return super().create_cursor(name)

    def _execute_in_turn(
        self, execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any
    ) -> Any:
        wrapper = context["cursor"]

        def on_current_connection() -> int:
            if wrapper.cursor.connection is not self.connection:
                wrapper.cursor = self.create_cursor()
            execute(sql, params, many, context)
            return int(wrapper.cursor.rowcount)

        # `executemany` may be given an iterator, which cannot be read again.
        repeatable = isinstance(sql, str) and not many and self.pool is not None
        with self.wrap_database_errors:
            self.lock_waits.run(sql if repeatable else "", on_current_connection)
        return wrapper.cursor

    def commit(self) -> None:
        try:
            super().commit()
        finally:
            self.lock_waits.end_transaction()

    def rollback(self) -> None:
        try:
            super().rollback()
        finally:
            self.lock_waits.end_transaction()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self.lock_waits.end_transaction()
            self.lock_waits.has_cursor = False
