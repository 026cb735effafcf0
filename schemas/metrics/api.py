from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.projects.api import ProjectView, takes
from reliant.projects.fields import Fields, Shape, present
from reliant.projects.permissions import Permission, needs
from schemas import versions
from schemas.metrics import reports
from schemas.models import CallKind

MAX_DAYS = 3660
MAX_SUMMARY_DAYS = 90


class PeriodQuery(Shape):
    days = serializers.IntegerField(
        default=30,
        help_text=f"UTC days, today included. Clamped to 1 to {MAX_DAYS}, "
        f"or to {MAX_SUMMARY_DAYS} on /metrics/summary.",
    )


def _cost() -> serializers.FloatField:
    return serializers.FloatField(
        source="totals.cost_usd", allow_null=True, help_text="Null if a model has no known price."
    )


def _calls() -> serializers.IntegerField:
    return serializers.IntegerField(
        source="totals.calls", help_text="Of every kind, as tokens and cost are."
    )


class Figures(serializers.Serializer[Any]):
    total_calls = _calls()
    total_executions = serializers.IntegerField(
        source="totals.executions", help_text="The calls that the rate and the means are over."
    )
    success_rate = serializers.FloatField(source="totals.success_rate", help_text="0 to 100.")
    avg_latency_ms = serializers.IntegerField(source="totals.avg_latency_ms")
    avg_attempts = serializers.FloatField(source="totals.avg_attempts")
    total_tokens = serializers.IntegerField(source="totals.tokens")
    cache_read_tokens = serializers.IntegerField(source="totals.cache_read_tokens")
    cache_write_tokens = serializers.IntegerField(source="totals.cache_write_tokens")
    estimated_cost_usd = _cost()
    priced_cost_usd = serializers.FloatField(
        source="totals.priced_cost_usd", help_text="The cost of all but the unpriced tokens."
    )
    unpriced_tokens = serializers.IntegerField(source="totals.unpriced_tokens")


class StatusBreakdown(serializers.Serializer[Any]):
    success = serializers.IntegerField()
    failed = serializers.IntegerField()
    fallback = serializers.IntegerField()


class DayFigures(serializers.Serializer[Any]):
    date = serializers.DateField()
    total_calls = _calls()
    total = serializers.IntegerField(source="totals.executions")
    success = serializers.IntegerField(source="totals.success")
    failed = serializers.IntegerField(source="totals.failed")
    fallback = serializers.IntegerField(source="totals.fallback")
    avg_latency_ms = serializers.IntegerField(source="totals.avg_latency_ms")
    tokens = serializers.IntegerField(source="totals.tokens")
    cost = _cost()


class SchemaFigures(Figures):
    schema_id = serializers.CharField(source="version.public_id")
    name = serializers.CharField(source="version.name")
    slug = serializers.CharField(source="version.schema.slug")
    version = serializers.IntegerField(source="version.number")
    total = serializers.IntegerField(source="totals.executions")


_MEANS = ("success_rate", "avg_latency_ms", "avg_attempts")


class ProviderFigures(Figures):
    """The rate and the means are null for a provider that answered no execute call."""

    provider = serializers.CharField()
    models_used = serializers.ListField(child=serializers.CharField(), source="models")
    total = serializers.IntegerField(source="totals.executions")

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name in _MEANS:
            fields[name].allow_null = True
        return fields

    def to_representation(self, use: reports.ProviderUse) -> dict[str, Any]:
        figures = super().to_representation(use)
        return figures if use.totals.executions else figures | dict.fromkeys(_MEANS)


class KindFigures(Figures):
    """Every figure is that of this kind's calls alone."""

    kind = serializers.ChoiceField(CallKind.values)


class MetricsSummary(Figures):
    period_days = serializers.IntegerField()
    status_breakdown = StatusBreakdown(source="totals")
    daily = DayFigures(many=True)
    by_kind = KindFigures(many=True)


class AnalyticsSummary(MetricsSummary):
    by_schema = SchemaFigures(many=True, help_text="Adds up to the kind `execute`.")
    by_provider = ProviderFigures(many=True)


class BySchema(serializers.Serializer[Any]):
    period_days = serializers.IntegerField()
    schemas = SchemaFigures(many=True)


class ByProvider(serializers.Serializer[Any]):
    period_days = serializers.IntegerField()
    providers = ProviderFigures(many=True)


class VersionMetrics(Figures):
    schema_id = serializers.CharField(source="version.public_id")
    schema_name = serializers.CharField(source="version.name")
    schema_slug = serializers.CharField(source="version.schema.slug")


def _days(query: Fields, most: int = MAX_DAYS) -> int:
    days: int = query["days"]
    return min(max(days, 1), most)


class MetricsSummaryView(ProjectView):
    @needs(Permission.READ_SETUP)
    @takes(query=PeriodQuery)
    def get(self, request: Request, query: Fields) -> Response:
        """Totals for a period, for each day of it that had calls, and by kind."""
        days = _days(query, MAX_SUMMARY_DAYS)
        summary = reports.summary([self.project_id], days)
        active = [day for day in summary.daily if day.totals.calls]
        figures = {"period_days": days, **summary._asdict(), "daily": active}
        return Response(present(MetricsSummary, figures))


class AnalyticsSummaryView(ProjectView):
    @needs(Permission.READ_SETUP)
    @takes(query=PeriodQuery)
    def get(self, request: Request, query: Fields) -> Response:
        """Totals for a period, for every day of it, by kind, by schema and by provider."""
        days = _days(query)
        overview = reports.overview([self.project_id], days)
        figures = {"period_days": days, "totals": overview.summary, **overview._asdict()}
        return Response(present(AnalyticsSummary, figures))


class BySchemaView(ProjectView):
    @needs(Permission.READ_SETUP)
    @takes(query=PeriodQuery)
    def get(self, request: Request, query: Fields) -> Response:
        """Totals for each schema version that was used in a period, busiest first."""
        days = _days(query)
        figures = {"period_days": days, "schemas": reports.by_schema([self.project_id], days)}
        return Response(present(BySchema, figures))


class ByProviderView(ProjectView):
    @needs(Permission.READ_SETUP)
    @takes(query=PeriodQuery)
    def get(self, request: Request, query: Fields) -> Response:
        """Totals for each provider that was used in a period, busiest first."""
        days = _days(query)
        figures = {"period_days": days, "providers": reports.by_provider([self.project_id], days)}
        return Response(present(ByProvider, figures))


class VersionMetricsView(ProjectView):
    @needs(Permission.READ_SETUP)
    def get(self, request: Request, schema_id: str) -> Response:
        """All-time totals for the version with this id, or the latest for a slug."""
        version = versions.find_version(self.project_id, schema_id)
        figures = {"version": version, "totals": reports.all_time(version)}
        return Response(present(VersionMetrics, figures))
