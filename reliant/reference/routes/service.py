import reliant
from reliant.operations.views import HealthSerializer
from reliant.reference.route import Reply, Route, Subject

_UP = Reply(
    "Up.",
    HealthSerializer,
    {"status": "ok", "version": reliant.__version__, "timestamp": "2026-03-02T14:05:00.000Z"},
)

SERVICE = Subject(
    "Service",
    "For load balancers and monitoring.",
    [
        Route("GET /health", "get_health", {200: _UP}),
        Route("GET /ready", "get_readiness", {200: _UP, 503: "The database is unreachable."}),
        Route(
            "GET /prometheus",
            "scrape",
            {
                200: Reply("Prometheus's text format.", str, media_type="text/plain"),
                401: "The token is missing or wrong.",
                404: "`RELIANT_PROMETHEUS_TOKEN` is not set.",
            },
            summary="Metrics of the whole server. It spans projects, so it takes no project's key.",
        ),
        Route("GET /openapi.json", "get_reference", {200: Reply("This document.", dict)}),
    ],
)
