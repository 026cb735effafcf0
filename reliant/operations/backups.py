"""Copies of the SQLite database. A copy gets its name only once it is whole and on the disk."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from django.core.management import CommandError

from reliant.lib import sql, storage
from reliant.lib.sqlite import reading


def back_up(target: Path) -> None:
    database = _database_file("pg_dump")
    if not database.exists():
        raise CommandError(f"There is no database at {database}. Check RELIANT_DATA_DIR.")
    if os.path.lexists(target):
        raise CommandError(f"{target} exists. Name a new file.")
    _copy(database, target)


def restore(backup: Path) -> Path:
    """Returns the new database's file."""
    database = _database_file("pg_restore")
    # SQLite would apply an older database's log to the restored file, and corrupt it.
    for file in (database, Path(f"{database}-wal")):
        if os.path.lexists(file):
            raise CommandError(
                f"{file} exists, and a restore never overwrites. Stop the server and move that "
                "folder aside, or set RELIANT_DATA_DIR to a new one."
            )
    if not backup.is_file():
        raise CommandError(f"There is no file at {backup}.")
    _copy(backup, database)
    return database


def _database_file(postgres_program: str) -> Path:
    if sql.POSTGRESQL:
        raise CommandError(f"This command is for SQLite. On PostgreSQL, use {postgres_program}.")
    return storage.database_file()


def _copy(source: Path, target: Path) -> None:
    try:
        # A temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.") as partial:
            with (
                reading.read_only(source) as opening,
                closing(sqlite3.connect(opening.uri, uri=True)) as db,
            ):
                db.execute(opening.pragma)
                _check(db, source)
                # Reads one snapshot while writers carry on, and leaves deleted text behind.
                db.execute("VACUUM INTO ?", [partial.name])
            os.fsync(partial.fileno())
            # Unlike a rename, this fails if the name has been taken meanwhile.
            os.link(partial.name, target)
    except reading.Changed as error:
        raise CommandError(error) from error
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        cure = (
            _cure_for_damage(source)
            if storage.is_damage(error)
            else f"This user must be able to read the first, and {target.parent} must take writes "
            "and have room."
        )
        raise CommandError(f"Cannot copy {source} to {target}: {cause}. {cure}") from error


def _cure_for_damage(file: Path) -> str:
    if file == storage.database_file():
        return storage.damaged(file)
    return f"{file} is damaged. Use another backup."


def _check(database: sqlite3.Connection, name: Path) -> None:
    if not database.execute(
        "SELECT 1 FROM sqlite_schema WHERE name = 'projects_apikey'"
    ).fetchall():
        raise CommandError(f"{name} is not a Reliant database.")
    if not storage.is_sound(database):
        raise CommandError(f"SQLite's quick_check failed. {_cure_for_damage(name)}")
