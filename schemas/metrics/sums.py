"""Adding up executions, the same way for the rollups and for the live end of the log."""

from collections import defaultdict
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

from django.db.models import Count, DateField, Func, Q, QuerySet, Sum

from schemas.metrics import prices
from schemas.models import Execution, SchemaVersion

# Both databases have this function; Django's TruncDate calls into Python for each row on SQLite.
DAY = Func("created_at", function="date", output_field=DateField())


class Kind(NamedTuple):
    project_id: int
    day: date
    version_id: str
    provider: str
    model: str
    status: str


@dataclass(slots=True)
class Sums:
    executions: int = 0
    attempts: int = 0
    latency_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced_tokens: int = 0
    priced_usd: float = 0

    def add(self, other: "Sums", times: int = 1) -> None:
        for name in MEASURES:
            setattr(self, name, getattr(self, name) + times * getattr(other, name))

    def spend(self, input_tokens: int, output_tokens: int, usd: float | None) -> None:
        self.input_tokens += input_tokens
        self.output_tokens += output_tokens
        if usd is None:
            self.unpriced_tokens += input_tokens + output_tokens
        else:
            self.priced_usd += usd


MEASURES = [field.name for field in fields(Sums)]


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def end_of(day: date) -> datetime:
    return start_of(day) + timedelta(days=1)


def add_up(executions: QuerySet[Execution]) -> dict[Kind, Sums]:
    """A call counts for the model that answered, and each token for the model that used it."""
    with_fallbacks = SchemaVersion.objects.exclude(fallback_providers=[])
    # Only these can have more than one price, so only their attempts need reading.
    mixed = Q(input_tokens__gt=prices.FLAT_RATE_TOKENS) | Q(
        attempts__gt=1, version__in=with_fallbacks.values("pk")
    )
    executions = executions.order_by().annotate(day=DAY)
    groups = executions.values_list(*Kind._fields).annotate(
        Sum("attempts"),
        Sum("latency_ms"),
        calls=Count("*"),
        flat_input=Sum("input_tokens", filter=~mixed, default=0),
        flat_output=Sum("output_tokens", filter=~mixed, default=0),
        mixed_calls=Count("status", filter=mixed),
    )
    sums: defaultdict[Kind, Sums] = defaultdict(Sums)
    any_mixed = False
    for *key, attempts, latency_ms, calls, flat_input, flat_output, mixed_calls in groups:
        kind, tokens = Kind(*key), (flat_input, flat_output)
        sums[kind] = Sums(calls, attempts, latency_ms)
        sums[kind].spend(*tokens, prices.at_flat_rate(kind.provider, kind.model, kind.day, *tokens))
        any_mixed = any_mixed or mixed_calls > 0
    if not any_mixed:
        return sums
    logs = executions.filter(mixed).values_list(
        "project_id", "day", "version_id", "status", "attempt_log"
    )
    for project_id, day, version_id, status, attempt_log in logs.iterator():
        for attempt in attempt_log:
            kind = Kind(project_id, day, version_id, attempt["provider"], attempt["model"], status)
            tokens = attempt["input_tokens"], attempt["output_tokens"]
            if any(tokens):
                is_long = tokens[0] > prices.FLAT_RATE_TOKENS
                price = prices.of_request if is_long else prices.at_flat_rate
                sums[kind].spend(*tokens, price(kind.provider, kind.model, day, *tokens))
    return sums
