"""Gets deleted text out of SQLite's own files.

`secure_delete` zeroes a row in the new copy of its page. The old copy stays in the database file or
the WAL until a checkpoint, and fragments left by moving rows between pages stay until a VACUUM.
"""

import logging
import shutil
import time
from contextlib import AbstractContextManager
from datetime import timedelta

from django.db import OperationalError, connection
from django.db.models import QuerySet
from django.utils import timezone
from filelock import FileLock, Timeout

from reliant.lib import sql
from reliant.lib.rows import batches
from reliant.lib.sqlite import wal
from reliant.lib.storage import database_file
from reliant.privacy.models import Receipt

logger = logging.getLogger(__name__)

# Writers wait a second or two for the rebuilding of so much.
QUICK_VACUUM_BYTES = 64_000_000
_BYTES_A_SECOND_OF_DELAY = 1_000_000
_TURN_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 2
_PATIENCE_SECONDS = 2
# Giving up then would mean rebuilding a large file again.
_PATIENCE_AFTER_VACUUM_SECONDS = 600
_CACHE_KIB = 32 * 1024


def scattered_writes() -> AbstractContextManager[None]:
    """For transactions that each change thousands of pages. Call `catch_up` between them.

    Those pages stay in memory until the commit, which leaves the waiting for the disk to
    `catch_up`. So a power cut can undo the latest commits, until a later one is made as usual.
    """
    return sql.sqlite_pragmas(cache_size=-_CACHE_KIB, synchronous="NORMAL")


def catch_up() -> None:
    """Copy what can be copied of the WAL into the database. Other writers carry on meanwhile."""
    wal.checkpoint(database_file(), "PASSIVE")


def checkpoint(patience: float = _PATIENCE_SECONDS) -> bool:
    """Move the WAL into the database and empty it. False if a reader or writer prevented that."""
    if sql.POSTGRESQL:
        return True
    deadline, pause = time.monotonic() + patience, wal.TRY_SECONDS
    while not wal.checkpoint(database_file(), "TRUNCATE"):
        if time.monotonic() >= deadline:
            return False
        time.sleep(pause)
        pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
    return True


def _owing() -> QuerySet[Receipt]:
    return Receipt.objects.filter(vacuum_owed=True)


def _size() -> int:
    """By its pages and not by its file, since many of them may still be in the WAL."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return int(cursor.fetchone()[0])


def vacuum_is_quick() -> bool:
    return _size() <= QUICK_VACUUM_BYTES


def vacuum_is_due() -> bool:
    """Writers wait for a VACUUM, so the larger the file, the longer erasures gather for one."""
    if sql.POSTGRESQL or not _owing().exists():
        return False
    delay = timedelta(seconds=_size() / _BYTES_A_SECOND_OF_DELAY)
    return vacuum_is_quick() or _owing().filter(created_at__lte=timezone.now() - delay).exists()


def clear_what_is_quick() -> None:
    """Rebuild a small file. From a large one, get all but the fragments out."""
    if sql.POSTGRESQL:
        return
    try:
        vacuum() if vacuum_is_quick() else checkpoint()
    except OperationalError:
        # The receipts stay in progress, which is what their callers are told.
        logger.exception("VACUUM left to the sweep")


def _has_room() -> bool:
    """Without it, every sweep would stop the writers, fill the disk and fail."""
    needed, free = 2 * _size(), shutil.disk_usage(database_file().parent).free
    if free < needed:
        logger.warning("no room for VACUUM", extra={"fields": {"needed": needed, "free": free}})
    return free >= needed


def rebuild() -> bool:
    """Leave nothing in the files that is not in a row. False if that cannot be done now."""
    # Asked first too, or a long reader would cost a whole VACUUM at every sweep.
    if not (_has_room() and checkpoint()):
        return False
    patience = _PATIENCE_SECONDS if vacuum_is_quick() else _PATIENCE_AFTER_VACUUM_SECONDS
    with sql.sqlite_writer, connection.cursor() as cursor:
        cursor.execute("VACUUM")
    return checkpoint(patience)


def vacuum() -> bool:
    """Rebuild the file, which completes the erasures that owe it. False if it cannot be now."""
    if sql.POSTGRESQL:
        return True
    try:
        # One that is under way may have begun too early for our erasure, so wait and look again.
        with FileLock(f"{database_file()}.vacuum.lock", timeout=_TURN_SECONDS):
            owed = list(_owing().values_list("pk", flat=True))
            if not owed:
                return True
            if not rebuild():
                return False
            now = timezone.now()
            with sql.atomic():
                for batch in batches(owed):
                    Receipt.objects.filter(pk__in=batch).update(vacuum_owed=False, completed_at=now)
            return True
    except Timeout:
        return False
