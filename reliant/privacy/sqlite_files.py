"""Gets deleted text out of SQLite's own files.

`secure_delete` zeroes a row in the new copy of its page. The old copy stays in the database file or
the WAL until a checkpoint, and fragments left by moving rows between pages stay until a VACUUM.
"""

import time
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone
from filelock import FileLock, Timeout

from reliant.lib import sql
from reliant.privacy.models import Receipt

# Writers wait while a checkpoint waits for readers, so each try is short.
_TRY_MILLISECONDS = 100
_PATIENCE_SECONDS = 2
_MIN_VACUUM_DELAY_SECONDS = 10


def checkpoint(patience: float = _PATIENCE_SECONDS) -> bool:
    """Move the WAL into the database and empty it. False if a reader or writer prevented that."""
    if sql.POSTGRESQL:
        return True
    deadline = time.monotonic() + patience
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute(f"PRAGMA busy_timeout = {_TRY_MILLISECONDS}")
        try:
            while True:
                with sql.sqlite_writer:
                    # It reports a failure in its result, and raises nothing.
                    busy, _, _ = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                if not busy or time.monotonic() >= deadline:
                    return not busy
                time.sleep(_TRY_MILLISECONDS / 1000)
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual}")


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


def vacuum() -> bool:
    """Rebuild the file for every erasure that is owed it. False if it could not be done now."""
    try:
        with FileLock(f"{_database_file()}.vacuum.lock", blocking=False):
            owed = list(_owing().values_list("pk", flat=True))
            if not owed:
                return True
            # Asked first too, or a long reader would cost a whole VACUUM at every sweep.
            if not checkpoint():
                return False
            with sql.sqlite_writer, connection.cursor() as cursor:
                cursor.execute("VACUUM")
            if not checkpoint():
                return False
            with sql.atomic():
                for receipt_id in owed:
                    Receipt.objects.filter(pk=receipt_id).update(vacuum_owed=False)
            return True
    except Timeout:
        return False
