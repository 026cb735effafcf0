import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.core.management.commands import migrate
from filelock import FileLock

from reliant.lib import jobs, sql, storage


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if not sql.POSTGRESQL:
        with FileLock(f"{storage.database_file()}.lock"):
            yield
        return
    # Held by a transaction and not by a session, which PgBouncer would hand to someone else.
    with sql.connect() as holder:
        holder.execute("SELECT pg_advisory_xact_lock(hashtext('reliant.migrate'))")
        yield


def _check_the_queue() -> None:
    """It is small, and a server would otherwise start and then fail at every job."""
    with closing(sqlite3.connect(storage.jobs_file(), timeout=60)) as queue:
        if queue.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise CommandError(storage.damaged(storage.jobs_file()))


class Command(migrate.Command):
    """Django's own, under a lock so that servers can start together, plus the queue's tables."""

    def handle(self, *args: Any, **options: Any) -> None:
        if problem := storage.why_unwritable() or settings.SECRET_KEY_PROBLEM:
            raise CommandError(problem)
        with _one_at_a_time():
            super().handle(*args, **options)
            if not sql.POSTGRESQL:
                _check_the_queue()
            jobs.housekeeping.storage.initialize_schema()
