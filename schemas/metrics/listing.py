"""Pages of the execution log. The rollups give its length, and the day on which a page starts."""

from collections import Counter
from datetime import date
from typing import Any

from django.db.models import Count, Sum

from schemas.metrics import rollups
from schemas.metrics.models import DailyRollup
from schemas.metrics.sums import DAY, end_of, start_of
from schemas.models import Execution


class Log:
    """Executions, newest first. Filters can name `project`, `kind`, `version_id` and `status`."""

    def __init__(self, **filters: Any) -> None:
        self._executions = Execution.objects.filter(**filters)
        older = DailyRollup.objects.filter(**filters).values_list("day").annotate(Sum("executions"))
        counts, until = rollups.read(lambda: dict(older.all()))
        newer = self._executions.filter(created_at__gte=until).annotate(day=DAY)
        self._per_day: Counter[date] = Counter(counts)
        self._per_day.update(dict(newer.values_list("day").annotate(calls=Count("*"))))

    @property
    def total(self) -> int:
        return self._per_day.total()

    def ids(self, start: int, stop: int) -> list[str]:
        found: list[str] = []
        for day, count in sorted(self._per_day.items(), reverse=True):
            if start < count and stop > 0:
                found += self._ids_on(day, max(start, 0), min(stop, count))
            start, stop = start - count, stop - count
        return found

    def _ids_on(self, day: date, start: int, stop: int) -> list[str]:
        """Walks from whichever end of the day is nearer."""
        that_day = self._executions.filter(
            created_at__gte=start_of(day), created_at__lt=end_of(day)
        )
        oldest_first = that_day.order_by("created_at", "id").values_list("pk", flat=True)
        count = self._per_day[day]
        if start <= count - stop:
            return list(oldest_first.reverse()[start:stop])
        return list(oldest_first[count - stop : count - start])[::-1]
