from typing import Any

from reliant.reference.route import Route, Subject
from schemas.metrics import api


def _for_a_period(path: str, reply: Any) -> Route:
    name = path.replace("/", "_").replace("-", "_")
    return Route(f"GET {path}", f"get{name}", {200: reply}, query=api.PeriodQuery)


FIGURES = Subject(
    "Metrics",
    "Counts, latency, tokens and cost of model calls. Tokens, cost and `total_calls` cover every "
    "kind of call; outside `by_kind`, the other figures are those of `/execute`. The breakdowns "
    "are the same under `/metrics` and `/analytics`.",
    [
        _for_a_period("/metrics/summary", api.MetricsSummary),
        _for_a_period("/metrics/by-schema", api.BySchema),
        _for_a_period("/metrics/by-provider", api.ByProvider),
        Route("GET /metrics/schemas/{schema_id}", "get_schema_metrics", {200: api.VersionMetrics}),
        _for_a_period("/analytics/summary", api.AnalyticsSummary),
        _for_a_period("/analytics/by-schema", api.BySchema),
        _for_a_period("/analytics/by-provider", api.ByProvider),
    ],
)
