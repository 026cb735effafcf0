"""Adding up executions, the same way for the rollups and for the live end of the log."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from django.db.models import Count, DateField, Func, Q, QuerySet, Sum

from schemas.metrics import prices
from schemas.metrics.prices import Tokens
from schemas.models import Execution, SchemaVersion

# Both databases have this function; Django's TruncDate calls into Python for each row on SQLite.
DAY = Func("created_at", function="date", output_field=DateField())


class Group(NamedTuple):
    project_id: int
    day: date
    version_id: str
    provider: str
    model: str
    status: str
    kind: str


@dataclass(slots=True)
class Sums:
    executions: int = 0
    attempts: int = 0
    latency_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    unpriced_tokens: int = 0
    priced_usd: float = 0

    def add(self, other: "Sums", times: int = 1) -> None:
        for name in MEASURES:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))

    def spend(self, tokens: Tokens, usd: float | None) -> None:
        self.input_tokens += tokens.input_tokens
        self.output_tokens += tokens.output_tokens
        self.cache_read_tokens += tokens.cache_read_tokens
        self.cache_write_tokens += tokens.cache_write_tokens
        if usd is None:
            self.unpriced_tokens += tokens.input_tokens + tokens.output_tokens
        else:
            self.priced_usd += usd


MEASURES = [field.name for field in fields(Sums)]


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def end_of(day: date) -> datetime:
    return start_of(day) + timedelta(days=1)


def add_up(executions: QuerySet[Execution]) -> dict[Group, Sums]:
    """A call counts for the model that answered, and each token for the model that used it."""
    with_fallbacks = SchemaVersion.objects.exclude(fallback_providers=[])
    # Only these can have more than one price, so only their attempts need reading.
    mixed = Q(input_tokens__gt=prices.FLAT_RATE_TOKENS) | Q(
        attempts__gt=1, version__in=with_fallbacks.values("pk")
    )
    executions = executions.order_by().annotate(day=DAY)
    groups = executions.values_list(*Group._fields).annotate(
        Sum("attempts"),
        Sum("latency_ms"),
        calls=Count("*"),
        mixed_calls=Count("status", filter=mixed),
        **{f"flat_{name}": Sum(name, filter=~mixed, default=0) for name in Tokens._fields},
    )
    sums: defaultdict[Group, Sums] = defaultdict(Sums)
    any_mixed, width = False, len(Group._fields)
    for row in groups:
        attempts, latency_ms, calls, mixed_calls, *flat = row[width:]
        group, tokens = _group(*row[:width]), Tokens(*flat)
        sums[group] = Sums(calls, attempts, latency_ms)
        usd = prices.at_flat_rate(group.provider, group.model, group.day, tokens)
        sums[group].spend(tokens, usd)
        any_mixed = any_mixed or mixed_calls > 0
    if not any_mixed:
        return sums
    logs = executions.filter(mixed).values_list(*Group._fields, "attempt_log")
    for *columns, attempt_log in logs.iterator():
        for attempt in attempt_log:
            group = _group(*columns)._replace(provider=attempt["provider"], model=attempt["model"])
            # An attempt that was logged before cached tokens were counted has none.
            tokens = Tokens(*(attempt.get(name, 0) for name in Tokens._fields))
            if any(tokens):
                is_long = tokens.input_tokens > prices.FLAT_RATE_TOKENS
                price = prices.of_request if is_long else prices.at_flat_rate
                sums[group].spend(tokens, price(group.provider, group.model, group.day, tokens))
    return sums


def _group(project_id: int, day: date, version_id: str | None, *rest: str) -> Group:
    # A unique constraint would take every NULL for a different value.
    return Group(project_id, day, version_id or "", *rest)
