"""Gets deleted text out of SQLite's own files.

`secure_delete` zeroes a row in the new copy of its page. The old copy stays in the database file or
the WAL until a checkpoint, and fragments left by moving rows between pages stay until a VACUUM.
"""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from filelock import FileLock, Timeout

from reliant.lib import sql
from reliant.privacy.models import Receipt

logger = logging.getLogger(__name__)

# Writers wait while a checkpoint waits for readers, so each try is short.
_TRY_MILLISECONDS = 100
_LONGEST_PAUSE_SECONDS = 2
_PATIENCE_SECONDS = 2
# Giving up then would mean rebuilding the whole file again.
_PATIENCE_AFTER_VACUUM_SECONDS = 600
_MIN_VACUUM_DELAY_SECONDS = 10
_CACHE_KIB = 32 * 1024


@contextmanager
def _pragmas(**values: int | str) -> Iterator[None]:
    """Change settings of this thread's connection for a while."""
    with connection.cursor() as cursor:
        usual = {name: cursor.execute(f"PRAGMA {name}").fetchone()[0] for name in values}
        try:
            for name, value in values.items():
                cursor.execute(f"PRAGMA {name} = {value}")
            yield
        finally:
            for name, value in usual.items():
                cursor.execute(f"PRAGMA {name} = {value}")


@contextmanager
def scattered_writes() -> Iterator[None]:
    """For transactions that each change thousands of pages. Call `catch_up` between them.

    Those pages stay in memory until the commit, which leaves the waiting for the disk to
    `catch_up`. So a power cut can undo the latest commits, until a later one is made as usual.
    """
    if sql.POSTGRESQL:
        yield
        return
    with _pragmas(cache_size=-_CACHE_KIB, synchronous="NORMAL", wal_autocheckpoint=0):
        yield


def catch_up() -> None:
    """Copy what can be copied of the WAL into the database. Other writers carry on meanwhile."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")


def checkpoint(patience: float = _PATIENCE_SECONDS) -> bool:
    """Move the WAL into the database and empty it. False if a reader or writer prevented that."""
    if sql.POSTGRESQL:
        return True
    deadline, pause = time.monotonic() + patience, _TRY_MILLISECONDS / 1000
    with _pragmas(busy_timeout=_TRY_MILLISECONDS), connection.cursor() as cursor:
        while True:
            with sql.sqlite_writer:
                # It reports a failure in its result, and raises nothing.
                busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            if not busy or time.monotonic() >= deadline:
                return not busy
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)


def _database_file() -> Path:
    return Path(str(settings.DATABASES["default"]["NAME"]))


def _owing() -> QuerySet[Receipt]:
    return Receipt.objects.filter(vacuum_owed=True)


def vacuum_is_due() -> bool:
    """Writers wait for a VACUUM, so the larger the file, the longer erasures gather for one."""
    if sql.POSTGRESQL:
        return False
    delay = max(_MIN_VACUUM_DELAY_SECONDS, _database_file().stat().st_size / 1e6)
    return _owing().filter(created_at__lte=timezone.now() - timedelta(seconds=delay)).exists()


def _has_room() -> bool:
    """Without it, every sweep would stop the writers, fill the disk and fail."""
    file = _database_file()
    needed, free = 2 * file.stat().st_size, shutil.disk_usage(file.parent).free
    if free < needed:
        logger.warning("no room for VACUUM", extra={"fields": {"needed": needed, "free": free}})
    return free >= needed


def vacuum() -> bool:
    """Rebuild the file for every erasure that is owed it. False if it could not be done now."""
    try:
        with FileLock(f"{_database_file()}.vacuum.lock", blocking=False):
            owed = list(_owing().values_list("pk", flat=True))
            if not owed:
                return True
            # Asked first too, or a long reader would cost a whole VACUUM at every sweep.
            if not (_has_room() and checkpoint()):
                return False
            with sql.sqlite_writer, connection.cursor() as cursor:
                cursor.execute("VACUUM")
            if not checkpoint(_PATIENCE_AFTER_VACUUM_SECONDS):
                return False
            with sql.atomic():
                for receipt_id in owed:
                    Receipt.objects.filter(pk=receipt_id).update(vacuum_owed=False)
            return True
    except Timeout:
        return False
