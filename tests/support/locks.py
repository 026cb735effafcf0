from reliant.lib import sql
from tests.support.server import wait_for

_BLOCKED_BY_US = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"


def wait_until_we_block_someone():
    """On PostgreSQL, inside a transaction."""
    wait_for(lambda: sql.fetch(_BLOCKED_BY_US, {}))
