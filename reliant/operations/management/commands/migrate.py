import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.core.management.commands import migrate
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from reliant.lib import jobs, sql, storage
from reliant.lib.columns import FinishSQL
from reliant.operations.upgrade import Progress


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
        if not storage.is_sound(queue):
            raise CommandError(storage.damaged(storage.jobs_file()))


def _migrations_to_upgrade() -> int:
    """How many migrations the database lacks, or 0 if it is a new one."""
    executor = MigrationExecutor(connection)
    if not executor.loader.applied_migrations:
        return 0
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


class Command(migrate.Command):
    """Django's own, under a lock so that servers can start together, plus the queue's tables."""

    _progress: Progress | None = None

    def handle(self, *args: Any, **options: Any) -> None:
        if problem := storage.why_unwritable() or settings.SECRET_KEY_PROBLEM:
            raise CommandError(problem)
        with _one_at_a_time():
            if not sql.POSTGRESQL:
                _check_the_queue()
            jobs.housekeeping.storage.initialize_schema()
            only_looking = options["plan"] or options["check_unapplied"] or options["prune"]
            if not only_looking and (count := _migrations_to_upgrade()):
                # They may name functions that have moved. The sweeps queue what is owed again.
                for queue in jobs.THREADS:
                    queue.flush()
                self._progress = Progress(count)
            # SQLite checks every foreign key after each migration, and by default caches only 2 MB.
            large_cache = sql.sqlite_pragmas(cache_size=-128_000)
            with self._progress.reporting() if self._progress else nullcontext(), large_cache:
                super().handle(*args, **options)

    def migration_progress_callback(
        self, action: str, migration: Any = None, fake: bool = False
    ) -> None:
        if action == "apply_start":
            migration.operations = [*migration.operations, FinishSQL()]
        if not self._progress:
            super().migration_progress_callback(action, migration, fake)
        elif action == "apply_start":
            self._progress.begin(migration)
