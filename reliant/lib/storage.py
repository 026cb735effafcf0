"""What is wrong with the disk or a database, in a sentence that names the file and the cure."""

import errno
import os
import sqlite3
import tempfile
from pathlib import Path

from django import db
from django.conf import settings

from reliant.lib import sql

_PROBE_BYTES = 64 * 1024
_SIDE_FILES = ("", "-wal", "-shm", "-journal", ".lock", ".checkpoint.lock", ".vacuum.lock")

_MAKE_ROOM = "Free some space on that disk, or enlarge it."
_GIVE_ACCESS = "Run Reliant as the user who owns it, or give this user access."
_CURES = {
    errno.ENOSPC: _MAKE_ROOM,
    errno.EDQUOT: _MAKE_ROOM,
    errno.EROFS: "Mount it read-write, or copy the folder and set RELIANT_DATA_DIR to the copy.",
    errno.EACCES: _GIVE_ACCESS,
    errno.EPERM: _GIVE_ACCESS,
}
_DISK_FAULTS = {
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
}


def database_file() -> Path:
    return Path(str(settings.DATABASES["default"]["NAME"]))


def jobs_file() -> Path:
    return Path(settings.DATA_DIR) / "jobs.sqlite3"


def _kind(error: BaseException | None) -> int:
    """The low byte of SQLite's extended code, or 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: BaseException | None) -> bool:
    return _kind(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_sound(database: sqlite3.Connection) -> bool:
    return database.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]


def damaged(file: Path) -> str:
    if file == jobs_file():
        return (
            f"{file} is damaged. Stop Reliant, delete the files named {file.name}*, and start "
            "again. It is only the job queue: work that is owed is queued anew."
        )
    return (
        f"{file} is damaged. Stop Reliant, move that folder aside, and run `reliant restore` with "
        "your latest backup and then `reliant replay_receipts`."
    )


def why_unwritable() -> str | None:
    """None if the database can be written to. Only trying shows a quota or a reserve."""
    if sql.POSTGRESQL:
        with sql.connect() as server:
            if server.execute("SHOW transaction_read_only").fetchone() == ("on",):
                return "The database is read-only. Set DATABASE_URL to one that takes writes."
        return None
    for file in (database_file(), jobs_file()):
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=file.parent) as probe:
                probe.write(bytes(_PROBE_BYTES))
        except OSError as error:
            cure = _CURES.get(error.errno or 0, "Check RELIANT_DATA_DIR and DATABASE_URL.")
            return f"Cannot write {file}: {error.strerror} in {file.parent}. {cure}"
        for each in (f"{file}{ending}" for ending in _SIDE_FILES):
            # Not by opening it: closing the file again would drop this process's locks on it.
            if not os.access(each, os.R_OK | os.W_OK) and os.path.exists(each):
                return f"Cannot write {each}: Permission denied. {_GIVE_ACCESS}"
    return None


def explain(error: BaseException) -> str | None:
    """None for any other kind of error. It never quotes a row, so it can be logged."""
    if isinstance(error, OSError) and error.errno in _CURES:
        return f"Cannot use {error.filename or 'a file'}: {error.strerror}. {_CURES[error.errno]}"
    # Django wraps the main database's errors, and huey does not wrap the queue's.
    is_main = isinstance(error, db.Error)
    cause = error.__cause__ if is_main else error
    file = database_file() if is_main else jobs_file()
    if is_damage(cause):
        return damaged(file)
    if _kind(cause) not in _DISK_FAULTS:
        return None
    return (None if sql.POSTGRESQL else why_unwritable()) or (
        f"SQLite cannot use {file if is_main else 'one of its files'}: {cause}. Check that the "
        f"disks of {file.parent} and of temporary files (TMPDIR) are sound and have room."
    )
