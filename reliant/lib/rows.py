"""Locking and reading rows, and working through any number of things in bounded memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Self, TypeVar

from django.db.models import Model, QuerySet

BATCH = 250

_Item = TypeVar("_Item")
_Row = TypeVar("_Row", bound=Model)


def locked(rows: QuerySet[_Row]) -> QuerySet[_Row]:
    """In the order of their ids, so that two writers cannot each wait for the other."""
    return rows.select_for_update(no_key=True).order_by("pk")


def in_order(rows: QuerySet[_Row], ids: list[Any]) -> list[_Row]:
    """Those that have these ids, in the same order."""
    found = rows.in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]


def batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch


def fitting(sized: Iterable[tuple[_Item, int]], limit: int) -> Iterator[list[_Item]]:
    """Neighbours whose sizes add up to no more than the limit. One that is larger goes alone."""
    group: list[_Item] = []
    total = 0
    for item, size in sized:
        if group and total + size > limit:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    if group:
        yield group


class SortedRows:
    """Rows of `width` strings and numbers in a temporary file. They come back sorted, each once."""

    def __init__(self, width: int) -> None:
        self._database = sqlite3.connect("")
        columns = ", ".join(f"c{at}" for at in range(width))
        self._database.execute(f"CREATE TABLE added ({columns})")
        self._insert = f"INSERT INTO added VALUES ({', '.join('?' * width)})"
        self._select = f"SELECT DISTINCT * FROM added ORDER BY {columns}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self._database.close()

    def add(self, rows: Iterable[tuple[Any, ...]]) -> None:
        self._database.executemany(self._insert, rows)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return self._database.execute(self._select)
