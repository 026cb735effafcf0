"""Django's PostgreSQL backend, passing over pooled connections that the server has closed.

Otherwise a restart would fail the calls that were waiting for a model meanwhile, with the database
already back. Django's own CONN_HEALTH_CHECKS costs a round trip for each connection borrowed.
"""

from typing import Any

import psycopg
from django.db.backends.postgresql import base


def is_alive(connection: psycopg.Connection[Any]) -> bool:
    try:
        # Neither read waits. The first takes the server's goodbye, and the second finds the end.
        connection.pgconn.consume_input()
        connection.pgconn.consume_input()
    except psycopg.OperationalError:
        return False
    return True


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        while not is_alive(connection := super().get_new_connection(conn_params)):
            self.pool.putconn(connection)
        return connection
