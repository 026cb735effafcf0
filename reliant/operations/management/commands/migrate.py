from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management.commands import migrate
from filelock import FileLock

from reliant.lib import jobs, sql


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if not sql.POSTGRESQL:
        with FileLock(f"{settings.DATABASES['default']['NAME']}.lock"):
            yield
        return
    # Held by a transaction and not by a session, which PgBouncer would hand to someone else.
    with sql.connect() as holder:
        holder.execute("SELECT pg_advisory_xact_lock(hashtext('reliant.migrate'))")
        yield


class Command(migrate.Command):
    """Django's own, under a lock so that servers can start together, plus the queue's tables."""

    def handle(self, *args: Any, **options: Any) -> None:
        with _one_at_a_time():
            super().handle(*args, **options)
            jobs.housekeeping.storage.initialize_schema()
