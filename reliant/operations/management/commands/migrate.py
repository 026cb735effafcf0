from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.management.commands import migrate
from django.db import connection
from filelock import FileLock

from reliant.lib import jobs, sql


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if not sql.POSTGRESQL:
        with FileLock(f"{settings.DATABASES['default']['NAME']}.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(hashtext('reliant.migrate'))")
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(hashtext('reliant.migrate'))")


class Command(migrate.Command):
    """Django's own, under a lock so that servers can start together, plus the queue's tables."""

    def handle(self, *args: Any, **options: Any) -> None:
        with _one_at_a_time():
            super().handle(*args, **options)
            jobs.housekeeping.storage.initialize_schema()
