"""Keeps the rollups equal to the part of the log that lies before the mark.

Sums are worked out with no lock held, and saved only if the mark's revision is still the one they
were worked out from. So any number of workers can do this at once, and none holds up a call.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import Count, F, Min, OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone

from reliant.lib import sql
from reliant.projects.models import Project
from schemas.metrics import prices
from schemas.metrics.models import BEGINNING, DailyRollup, RollupMark
from schemas.metrics.sums import DAY, MEASURES, Group, Sums, add_up, end_of, start_of
from schemas.models import Execution

T = TypeVar("T")

# A call is dated when it arrives, and commits up to the call timeout and this much later.
COMMIT_MARGIN_SECONDS = 60
# An audit counts the whole log, so the pause after it grows with how long it took.
AUDIT_PAUSE_SECONDS = 60
AUDIT_PAUSE_FACTOR = 500


def read(from_rollups: Callable[[], T]) -> tuple[T, datetime]:
    """What a function read from the rollups, and the time from which the log has the rest."""
    marks = RollupMark.objects.values_list("until", flat=True)
    until = marks.first()
    while True:
        found, before, until = from_rollups(), until, marks.first()
        if until == before:
            return found, until or BEGINNING


def _mark() -> RollupMark:
    return RollupMark.objects.get_or_create(pk=1, defaults={"prices": prices.RELEASE})[0]


def _revise(mark: RollupMark, **changes: Any) -> bool:
    """Locks the mark until the transaction ends. False if someone else has changed it."""
    unchanged = RollupMark.objects.filter(revision=mark.revision)
    return bool(unchanged.update(revision=F("revision") + 1, **changes))


def _between(start: datetime, end: datetime) -> QuerySet[Execution]:
    # The index on time starts with the project.
    projects = list(Project.objects.values_list("pk", flat=True))
    return Execution.objects.filter(project__in=projects, created_at__gte=start, created_at__lt=end)


def _rollups_of(projects: set[int], days: set[date]) -> QuerySet[DailyRollup]:
    return DailyRollup.objects.filter(project__in=projects, day__in=days)


def _add(changes: Mapping[Group, Sums], times: int = 1) -> None:
    rollups = _rollups_of({group.project_id for group in changes}, {group.day for group in changes})
    width = len(Group._fields)
    kept = {
        row[:width]: Sums(*row[width:]) for row in rollups.values_list(*Group._fields, *MEASURES)
    }
    rows = []
    for group, change in changes.items():
        sums = kept.get(group, Sums())
        sums.add(change, times)
        rows.append(DailyRollup(**group._asdict(), **asdict(sums)))
    DailyRollup.objects.bulk_create(
        rows, update_conflicts=True, unique_fields=Group._fields, update_fields=MEASURES
    )
    if times < 0:
        rollups.filter(executions=0, input_tokens=0, output_tokens=0).delete()


def roll_up() -> None:
    """Move the mark, a day at most at a time, past every call that must have committed."""
    lag = timedelta(seconds=settings.CALL_TIMEOUT_SECONDS + COMMIT_MARGIN_SECONDS)
    settled = timezone.now() - lag
    while True:
        mark = _mark()
        waiting = Execution.objects.filter(
            project=OuterRef("pk"), created_at__gte=mark.until, created_at__lt=settled
        )
        firsts = Subquery(waiting.order_by("created_at").values("created_at")[:1])
        first = Project.objects.aggregate(first=Min(firsts))["first"]
        if first is None:
            return
        until = min(settled, end_of(first.date()))
        sums = add_up(_between(mark.until, until))
        with sql.atomic():
            if not _revise(mark, until=until):
                return
            _add(sums)


def delete_executions(executions: QuerySet[Execution]) -> int:
    """Delete executions, and take them out of the rollups in the same transaction."""
    # For a savepoint, SQLite would first copy every page that changes to a temporary file.
    with sql.atomic(savepoint=False):
        while not _revise(mark := _mark()):
            pass
        _add(add_up(executions.filter(created_at__lt=mark.until)), times=-1)
        return executions.delete()[0]


def _recount(project_id: int, day: date) -> bool:
    mark = _mark()
    sums = add_up(_between(start_of(day), min(end_of(day), mark.until)).filter(project=project_id))
    with sql.atomic():
        if revised := _revise(mark):
            _rollups_of({project_id}, {day}).delete()
            _add(sums)
    return revised


def audit() -> None:
    """Recount the days that differ from the log, and all days once the price library changes.

    They differ after a commit that was later than the margin, or rows added or deleted by hand.
    """
    repriced = _mark().prices != prices.RELEASE
    per_day = DailyRollup.objects.values_list("project_id", "day").annotate(Sum("executions"))
    counted, until = read(lambda: set(per_day.all()))
    log = _between(BEGINNING, until)
    if not repriced and log.count() == sum(count for *_, count in counted):
        return
    logged = set(log.annotate(day=DAY).values_list("project_id", "day").annotate(n=Count("*")))
    wrong = {row[:2] for row in (counted | logged if repriced else counted ^ logged)}
    for project_id, day in wrong:
        while not _recount(project_id, day):
            pass
    RollupMark.objects.update(prices=prices.RELEASE)


def audit_if_due() -> None:
    now, started = timezone.now(), time.monotonic()
    # Taking the turn first keeps other workers from auditing at the same time.
    due = RollupMark.objects.filter(next_audit_at__lte=now)
    if due.exists() and due.update(next_audit_at=now + timedelta(hours=1)):
        audit()
        pause = max(AUDIT_PAUSE_SECONDS, AUDIT_PAUSE_FACTOR * (time.monotonic() - started))
        RollupMark.objects.update(next_audit_at=now + timedelta(seconds=pause))
