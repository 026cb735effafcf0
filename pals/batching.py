"""Working through any number of things in bounded memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self, TypeVar

from django.db.models import QuerySet

BATCH = 250

_Item = TypeVar("_Item")


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch


def delete_unread(rows: QuerySet[Any]) -> None:
    """One DELETE, where `delete()` would first load every row to look for what points to it.

    See to that beforehand. If any is left, its foreign key fails the transaction.
    """
    rows._raw_delete(rows.db)


class Pile:
    """Rows of `width` strings and numbers in a temporary file. They come back sorted, each once."""

    def __init__(self, width: int) -> None:
        self._database = sqlite3.connect("")
        columns = ", ".join(f"c{at}" for at in range(width))
        self._database.execute(f"CREATE TABLE pile ({columns})")
        self._insert = f"INSERT INTO pile VALUES ({', '.join('?' * width)})"
        self._select = f"SELECT DISTINCT * FROM pile ORDER BY {columns}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._database.close()

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._database.executemany(self._insert, rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._database.execute(self._select)
