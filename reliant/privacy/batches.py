"""Reading and changing many rows without holding up anyone else."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from reliant.lib import sql

ROWS = 500

# A writer in another process polls SQLite's lock at most 25 ms apart during its first 100 ms.
_HOLD_SECONDS = 0.05
_PAUSE_SECONDS = 0.025

Cursor = tuple[datetime, Any]


def let_others_write() -> None:
    if not sql.POSTGRESQL:
        time.sleep(_PAUSE_SECONDS)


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


def read_in_pages(rows: QuerySet[Any], date: str = "created_at") -> Iterator[Any]:
    """Every row, oldest first. No snapshot or connection is held while the caller uses one."""
    size, cursor = 100, None
    while True:
        page = page_after(rows, date, cursor, size)
        sql.release_connection()
        yield from page
        if len(page) < size:
            return
        cursor = getattr(page[-1], date), page[-1].pk
