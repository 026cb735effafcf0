"""Every checkpoint of the database's WAL. SQLite's automatic ones are switched off.

Before 3.51.3 (3.50.7, 3.44.6), a checkpoint that starts while a writer resets the WAL can later
lose that writer's pages: sqlite.org/wal.html#walresetbug. A writer resets only a WAL that has been
copied to its end. So checkpoints take turns, over all processes, and each commits a page first:
from then on only that checkpoint can copy the WAL to its end. Holding SQLite's write lock would not
do, since a checkpoint that cannot get it goes ahead without.
"""

import logging
import os
import sqlite3
import threading
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Literal

from django.db.utils import OperationalError
from filelock import FileLock, Timeout

from reliant.lib.sqlite import statements

logger = logging.getLogger(__name__)

# A WAL is cut back to this size when it is reset, so a larger file is one that needs a checkpoint.
LIMIT_BYTES = 16 * 1024 * 1024
PRAGMAS = f"PRAGMA wal_autocheckpoint=0; PRAGMA journal_size_limit={LIMIT_BYTES}"
# Writers wait while a checkpoint waits for readers, so each try is short.
TRY_SECONDS = 0.1
_LOOK_SECONDS = 0.2
_RETRY_SECONDS = 2

_watchers: dict[str, threading.Thread] = {}
# A forked process has none of its parent's threads.
os.register_at_fork(after_in_child=_watchers.clear)


def checkpoint(database: Path, mode: Literal["PASSIVE", "RESTART", "TRUNCATE"]) -> bool:
    """False if a reader, a writer or another checkpoint was in the way."""
    try:
        with (
            nullcontext() if mode == "PASSIVE" else statements.writer,
            FileLock(f"{database}.checkpoint.lock", timeout=TRY_SECONDS),
            closing(sqlite3.connect(database, timeout=TRY_SECONDS)) as connection,
        ):
            connection.executescript(f"{PRAGMAS}; PRAGMA synchronous=NORMAL")
            # Changes nothing, and still adds the first page to the WAL.
            connection.execute("PRAGMA user_version=0")
            # It reports a failure in its result, and raises nothing.
            busy, _, _ = connection.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()
            return not busy
    except Timeout:
        return False
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            return False
        raise OperationalError(*error.args) from error


def keep_short(database: str) -> None:
    """See that a thread of this process makes a checkpoint whenever the WAL has grown long."""
    if database not in _watchers:
        watcher = threading.Thread(target=_watch, args=[Path(database)], name="wal", daemon=True)
        if _watchers.setdefault(database, watcher) is watcher:
            watcher.start()


def _is_long(database: Path) -> bool:
    with suppress(FileNotFoundError):
        return Path(f"{database}-wal").stat().st_size > LIMIT_BYTES
    return False


def _watch(database: Path) -> None:
    while True:
        time.sleep(_LOOK_SECONDS)
        try:
            if _is_long(database) and not checkpoint(database, "RESTART"):
                time.sleep(_RETRY_SECONDS)
        except Exception:
            logger.exception("checkpoint failed")
            time.sleep(_RETRY_SECONDS)
