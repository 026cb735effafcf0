from typing import Any

from django.db.backends.postgresql import base

from reliant.lib.postgresql.pooling import borrow


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        # Django connects without the pool to create a database.
        if self.pool is None:
            return super().get_new_connection(conn_params)
        return borrow(self.pool)
