"""Reading a database in a folder that cannot be written to."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Opening(NamedTuple):
    uri: str
    # To be run before anything is read.
    pragma: str = ""


class Changed(Exception):
    pass


def _state(*files: Path) -> list[tuple[int, int] | None]:
    """None for an empty file too, such as the WAL that a failed opening leaves on a full disk."""
    stats = [file.stat() if file.exists() else None for file in files]
    return [(stat.st_size, stat.st_mtime_ns) if stat and stat.st_size else None for stat in stats]


def _opens(uri: str) -> bool:
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("PRAGMA schema_version")
        return True
    return False


@contextmanager
def read_only(file: Path) -> Iterator[Opening]:
    """How to open the file. Raises Changed afterwards if what was read may be inconsistent.

    SQLite reads a WAL database through an index file that it shares with writers. Where there is
    none and none can be made, nobody has the database open, and it is read without locks.
    """
    file = file.resolve()
    uri, log = f"{file.as_uri()}?mode=ro", Path(f"{file}-wal")
    if _opens(uri):
        yield Opening(uri)
        return
    before = _state(file, log)
    if before[1]:
        # `immutable` would ignore the commits in the WAL. This keeps its index in memory.
        yield Opening(f"{uri}&vfs=unix-none", "PRAGMA locking_mode=EXCLUSIVE")
    else:
        yield Opening(f"{uri}&immutable=1")
    if _state(file, log) != before:
        raise Changed(f"{file} changed while it was read, so the result is not whole. Try again.")
