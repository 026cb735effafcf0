from django.urls import path

from schemas import views
from schemas.metrics import api as metrics

urlpatterns = [
    path("schemas", views.SchemasView.as_view()),
    path("schemas/<str:schema_id>", views.SchemaView.as_view()),
    path("schemas/<str:schema_id>/versions", views.VersionsView.as_view()),
    path("executions", views.ExecutionsView.as_view()),
    path("executions/<str:execution_id>", views.ExecutionView.as_view()),
    path("executions/<str:execution_id>/content", views.ExecutionContentView.as_view()),
    path("metrics/summary", metrics.MetricsSummaryView.as_view()),
    path("metrics/schemas/<str:schema_id>", metrics.VersionMetricsView.as_view()),
    path("metrics/by-schema", metrics.BySchemaView.as_view()),
    path("metrics/by-provider", metrics.ByProviderView.as_view()),
    path("analytics/summary", metrics.AnalyticsSummaryView.as_view()),
    path("analytics/by-schema", metrics.BySchemaView.as_view()),
    path("analytics/by-provider", metrics.ByProviderView.as_view()),
]
