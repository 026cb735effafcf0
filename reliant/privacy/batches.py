"""Reading and changing many rows without holding up anyone else."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from django.db.models import QuerySet, Value
from django.db.models.functions import Coalesce, Length

from reliant.lib import sql
from reliant.lib.rows import fitting
from reliant.privacy import sqlite_files

ROWS = 500
# What is read at once. One row can be as large as a request.
PAGE = 100
PAGE_CHARS = 2_000_000

# A writer in another process polls SQLite's lock at most 25 ms apart during its first 100 ms.
_HOLD_SECONDS = 0.05
_PAUSE_SECONDS = 0.025

Cursor = tuple[datetime, Any]


def let_others_write() -> None:
    if not sql.POSTGRESQL:
        until = time.monotonic() + _PAUSE_SECONDS
        sqlite_files.catch_up()
        time.sleep(max(0, until - time.monotonic()))


def write_in_turns(step: Callable[[], bool], deadline: float) -> bool:
    """Repeat a small change until it returns False. Returns False if the deadline came first.

    SQLite has one writer, so steps share a transaction there and others get a turn in between.
    On PostgreSQL each step commits alone, so it never holds the row locks of an earlier one.
    """
    while True:
        with sql.atomic():
            until = time.monotonic() + (0 if sql.POSTGRESQL else _HOLD_SECONDS)
            while (more := step()) and time.monotonic() < until:
                pass
        if not more:
            return True
        let_others_write()
        if time.monotonic() >= deadline:
            return False


def page_after(rows: QuerySet[Any, Any], date: str, cursor: Cursor | None, size: int) -> list[Any]:
    """The next rows in the order of (`date`, id), found by index however far along they are."""
    if cursor is None:
        return list(rows.order_by(date, "pk")[:size])
    moment, pk = cursor
    page = list(rows.filter(**{date: moment}, pk__gt=pk).order_by("pk")[:size])
    if len(page) < size:
        page += rows.filter(**{f"{date}__gt": moment}).order_by(date, "pk")[: size - len(page)]
    return page


def with_lengths(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Each row gets `chars`, the length of all its columns that have no limit."""
    columns = [
        Coalesce(Length(field.name), 0)
        for field in rows.model._meta.concrete_fields
        if field.get_internal_type() == "TextField"
    ]
    measured: QuerySet[Any] = rows.annotate(chars=sum(columns, Value(0)))
    return measured


def pages(
    rows: QuerySet[Any], date: str = "created_at", size: int = PAGE, related: Iterable[Any] = ()
) -> Iterator[list[Any]]:
    """Every row, oldest first, in pages of at most `size` rows and about PAGE_CHARS of text.

    `related` is prefetched. No snapshot or connection is held while the caller uses a page.
    """
    whole = rows.model._default_manager.prefetch_related(*related).order_by(date, "pk")
    for keys in _keys(with_lengths(rows).values_list("pk", "chars", date), date, size):
        for ids in fitting(((pk, chars) for pk, chars, _ in keys), PAGE_CHARS):
            page = list(whole.filter(pk__in=ids))
            sql.release_connection()
            yield page
    sql.release_connection()


def each_row(rows: QuerySet[Any], date: str = "created_at", **paging: Any) -> Iterator[Any]:
    return chain.from_iterable(pages(rows, date, **paging))


def _keys(keys: QuerySet[Any, Any], date: str, size: int) -> Iterator[list[Any]]:
    # The row after a page tells whether there is another, and whether their dates can be equal.
    found = page_after(keys, date, None, size + 1)
    while found:
        yield found[:size]
        if len(found) <= size:
            return
        pk, _, moment = found[size - 1]
        if found[size][-1] == moment:
            found = page_after(keys, date, (moment, pk), size + 1)
        else:
            found = page_after(keys.filter(**{f"{date}__gt": moment}), date, None, size + 1)
