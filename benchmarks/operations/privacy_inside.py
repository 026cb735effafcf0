"""The parts of the privacy benchmark that run inside the product, on either database."""

import math
import statistics
import time
from collections.abc import Callable
from typing import Any

from django.db import connection

from memory.models import ConversationThread, Turn
from reliant.lib.sql import POSTGRESQL
from reliant.privacy import sqlite_files
from reliant.privacy.models import Receipt, RetentionProgress
from reliant.privacy.near_matches import near_matches
from reliant.privacy.preview import preview_erasure
from reliant.privacy.retention import apply_retention
from reliant.projects.models import EndUser, Project
from schemas.models import Execution


def _token(number: str) -> str:
    return f"('c' || (1000000000000 + {number}) || '00000000000000')"


def _before(column: str, count: int) -> str:
    """Rows lie 10 ms apart, and end at the original's time."""
    if POSTGRESQL:
        return f"original.{column} - ({count} - n) * interval '10 milliseconds'"
    shift = f"(0.01 * (n - {count})) || ' seconds'"
    return f"strftime('%Y-%m-%d %H:%M:%f', original.{column}, {shift}) || '001'"


def _copy(model: Any, count: int, **changes: str | None) -> None:
    """Copy a table's only row `count` times. None leaves a column its default."""
    copied = {field.column: f'original."{field.column}"' for field in model._meta.concrete_fields}
    values = {f'"{name}"': value for name, value in (copied | changes).items() if value}
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers "
            f"WHERE n < {count}) INSERT INTO {model._meta.db_table} ({', '.join(values)}) "
            f"SELECT {', '.join(values.values())} FROM {model._meta.db_table} original, numbers"
        )


def seed(people: int, turns: int, theirs: int) -> None:
    """The one person who has called gets turns spread evenly among everyone else's."""
    first = EndUser.objects.get().pk
    name = "'user-' || n || '@example.com'"
    _copy(EndUser, people, id=None, identifier=name, digest=f"{_token('n')} || {_token('n')}")
    first = EndUser.objects.exclude(pk=first).earliest("pk").pk
    _copy(
        ConversationThread,
        people,
        id=_token("n"),
        end_user_id=f"{first - 1} + n",
        last_active_at=_before("last_active_at", people),
    )
    step, other = turns // theirs, f"(1 + n % {people})"

    def whose(column: str, otherwise: str) -> str:
        is_theirs = f"n % {step} = 0 AND n < {step * theirs}"
        return f"CASE WHEN {is_theirs} THEN original.{column} ELSE {otherwise} END"

    when = _before("created_at", turns)
    thread = whose("thread_id", _token(other))
    _copy(Turn, turns, id=None, thread_id=thread, execution_id=_token("n"), created_at=when)
    _copy(
        Execution,
        turns,
        id=_token("n"),
        end_user_id=whose("end_user_id", f"{first - 1} + {other}"),
        conversation_id=whose("conversation_id", _token(other)),
        created_at=when,
    )
    if POSTGRESQL:
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("CHECKPOINT")
    sqlite_files.checkpoint(patience=60)


def _milliseconds(work: Callable[[], object], runs: int = 5) -> str:
    def once() -> float:
        started = time.monotonic()
        work()
        return (time.monotonic() - started) * 1000

    return f"{statistics.median(once() for _ in range(runs)):,.0f}"


def time_reads() -> dict[str, str]:
    project = Project.objects.get().pk
    if near_matches(project, "User-1@exmaple.com")[0].identifier != "user-1@example.com":
        raise AssertionError("The near match was missed.")
    return {
        "Near matches, ms": _milliseconds(lambda: near_matches(project, "User-1@exmaple.com")),
        "Dry run, ms": _milliseconds(lambda: preview_erasure(project, "heavy")),
    }


def vacuum() -> None:
    Receipt.objects.update(vacuum_owed=True)
    # It does not start beside a long reader, such as the worker adding up the seeded calls.
    if not sqlite_files.checkpoint(patience=120) or not sqlite_files.vacuum():
        raise AssertionError("The file was not rebuilt.")


def time_upkeep() -> dict[str, str]:
    def hourly_pass() -> None:
        RetentionProgress.objects.update(pass_began_at=None)
        apply_retention(math.inf)

    Project.objects.update(memory_retention_days=365)
    return {
        "Retention with nothing due: hourly pass, ms": _milliseconds(hourly_pass, 3),
        "Retention with nothing due: sweep, ms": _milliseconds(lambda: apply_retention(5)),
    }
