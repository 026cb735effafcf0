"""The figures of some projects over their last `days` UTC days, today included."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.db.models import Sum
from django.utils import timezone

from schemas.metrics import rollups
from schemas.metrics.models import BEGINNING, DailyRollup
from schemas.metrics.sums import MEASURES, Sums, add_up, start_of
from schemas.models import CallKind, Execution, Schema, SchemaVersion


@dataclass(slots=True)
class Totals(Sums):
    """`calls`, tokens and cost cover every kind. The other figures are those of one kind."""

    calls: int = 0
    success: int = 0
    fallback: int = 0
    failed: int = 0

    def count(self, row: "Row", kind: str) -> None:
        self.calls += row.sums.executions
        # A mean over kinds would say nothing: learning takes far longer than a reply.
        if row.kind != kind:
            self.add(replace(row.sums, executions=0, attempts=0, latency_ms=0))
            return
        self.add(row.sums)
        status = row.status.lower()
        setattr(self, status, getattr(self, status) + row.sums.executions)

    @property
    def success_rate(self) -> float:
        return round(100 * self.success / (self.executions or 1), 1)

    @property
    def avg_latency_ms(self) -> int:
        return round(self.latency_ms / (self.executions or 1))

    @property
    def avg_attempts(self) -> float:
        return round(self.attempts / (self.executions or 1), 2)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def priced_cost_usd(self) -> float:
        # Twice, so that the order in which floats were added cannot decide a tie.
        return round(round(max(0.0, self.priced_usd), 10), 4)

    @property
    def cost_usd(self) -> float | None:
        """None if any of the tokens went to a model with no known price."""
        return None if self.unpriced_tokens else self.priced_cost_usd


class Day(NamedTuple):
    date: date
    totals: Totals


class VersionUse(NamedTuple):
    version: SchemaVersion
    totals: Totals


class SchemaUse(NamedTuple):
    schema: Schema
    totals: Totals


class ProviderUse(NamedTuple):
    provider: str
    totals: Totals
    models: list[str]


class KindUse(NamedTuple):
    kind: CallKind
    totals: Totals


class Summary(NamedTuple):
    totals: Totals
    # Oldest first, empty days included.
    daily: list[Day]
    by_kind: list[KindUse]


class Overview(NamedTuple):
    summary: Totals
    daily: list[Day]
    by_kind: list[KindUse]
    by_schema: list[VersionUse]
    by_provider: list[ProviderUse]


class Row(NamedTuple):
    # The values of a grouping's columns.
    key: tuple[Any, ...]
    status: str
    kind: str
    sums: Sums


Rows = list[Row]

_DAY, _VERSION, _MODEL = ("day",), ("version_id",), ("provider", "model")


def _read(
    project_ids: Collection[int], since: date, *groupings: tuple[str, ...], **only: Any
) -> list[Rows]:
    scope = {"project__in": list(project_ids), **only}
    rolled_up = DailyRollup.objects.filter(day__gte=since, **scope)
    sums = [Sum(name) for name in MEASURES]

    def from_rollups(columns: tuple[str, ...]) -> Rows:
        at = len(columns)
        found = rolled_up.values_list(*columns, "status", "kind").annotate(*sums)
        return [Row(row[:at], row[at], row[at + 1], Sums(*row[at + 2 :])) for row in found]

    older, until = rollups.read(lambda: [from_rollups(columns) for columns in groupings])
    newer = add_up(Execution.objects.filter(created_at__gte=max(until, start_of(since)), **scope))
    for columns, rows in zip(groupings, older, strict=True):
        rows += [
            Row(tuple(getattr(group, name) for name in columns), group.status, group.kind, each)
            for group, each in newer.items()
        ]
    return older


def _first_day(days: int) -> date:
    return timezone.now().date() - timedelta(days=days - 1)


def _totals(rows: Rows, kind: str = CallKind.EXECUTE) -> defaultdict[Any, Totals]:
    """By the first column."""
    totals: defaultdict[Any, Totals] = defaultdict(Totals)
    for row in rows:
        totals[row.key[0]].count(row, kind)
    return totals


def total(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        whole.add(part)
        whole.calls += part.calls
        whole.success += part.success
        whole.fallback += part.fallback
        whole.failed += part.failed
    return whole


def _by_kind(rows: Rows) -> list[KindUse]:
    totals: defaultdict[str, Totals] = defaultdict(Totals)
    for row in rows:
        totals[row.kind].count(row, row.kind)
    return [KindUse(kind, totals[kind]) for kind in CallKind if kind in totals]


def _summary(rows: Rows, since: date, days: int, kind: str = CallKind.EXECUTE) -> Summary:
    totals = _totals(rows, kind)
    daily = [Day(day, totals[day]) for day in (since + timedelta(days=n) for n in range(days))]
    return Summary(total(day.totals for day in daily), daily, _by_kind(rows))


def _by_schema(rows: Rows) -> list[VersionUse]:
    totals = _totals(rows)
    versions = SchemaVersion.objects.select_related("schema").only(
        "project_id", "public_id", "name", "number", "schema"
    )
    uses = [VersionUse(each, totals[pk]) for pk, each in versions.in_bulk(list(totals)).items()]
    return sorted(uses, key=lambda use: (-use.totals.executions, use.version.pk))


def _by_provider(rows: Rows) -> list[ProviderUse]:
    models = defaultdict(set)
    for (provider, model), *_ in rows:
        models[provider].add(model)
    uses = [ProviderUse(name, sums, sorted(models[name])) for name, sums in _totals(rows).items()]
    return sorted(uses, key=lambda use: (-use.totals.calls, use.provider))


def summary(project_ids: Collection[int], days: int) -> Summary:
    since = _first_day(days)
    return _summary(_read(project_ids, since, _DAY)[0], since, days)


def summaries(project_ids: Collection[int], days: int) -> dict[CallKind, Summary]:
    """One for each kind that was used, with that kind's rates. Execute's, if none was."""
    since = _first_day(days)
    [rows] = _read(project_ids, since, _DAY)
    used = [use.kind for use in _by_kind(rows)] or [CallKind.EXECUTE]
    return {kind: _summary(rows, since, days, kind) for kind in used}


def by_schema(project_ids: Collection[int], days: int) -> list[VersionUse]:
    """One for each version that was used, busiest first."""
    return _by_schema(*_read(project_ids, _first_day(days), _VERSION))


def by_provider(project_ids: Collection[int], days: int) -> list[ProviderUse]:
    """Busiest first."""
    return _by_provider(*_read(project_ids, _first_day(days), _MODEL))


def failing_schemas(project_ids: Collection[int], days: int) -> list[SchemaUse]:
    """Active schemas with calls that failed or fell back, those with the most first."""
    versions = defaultdict(list)
    for version, totals in by_schema(project_ids, days):
        versions[version.schema].append(totals)
    schemas = [SchemaUse(each, total(parts)) for each, parts in versions.items() if each.is_active]
    failing = [use for use in schemas if use.totals.success < use.totals.executions]
    return sorted(failing, key=lambda use: use.totals.success - use.totals.executions)


def kinds_by_project(project_ids: Collection[int], days: int) -> dict[int, list[KindUse]]:
    """Of the calls that have no schema."""
    by_project = defaultdict(list)
    for row in _read(project_ids, _first_day(days), ("project_id",))[0]:
        if row.kind != CallKind.EXECUTE:
            by_project[row.key[0]].append(row)
    return {project: _by_kind(rows) for project, rows in sorted(by_project.items())}


def overview(project_ids: Collection[int], days: int) -> Overview:
    """From one reading of the log."""
    since = _first_day(days)
    by_day, by_version, by_model = _read(project_ids, since, _DAY, _VERSION, _MODEL)
    return Overview(*_summary(by_day, since, days), _by_schema(by_version), _by_provider(by_model))


def all_time(version: SchemaVersion) -> Totals:
    [rows] = _read([version.project_id], BEGINNING.date(), _VERSION, version_id=version.pk)
    return _totals(rows)[version.pk]
