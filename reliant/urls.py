from django.urls import include, path
from django.views.generic import RedirectView

import memory.urls
import pals.urls
import reliant.privacy.urls
import reliant.reference.urls
import reliant.relay.urls
import reliant.webhooks.urls
import schemas.urls
from reliant.mcp.views import McpView
from reliant.operations import prometheus, views

urlpatterns = [
    *memory.urls.urlpatterns,
    *pals.urls.urlpatterns,
    *reliant.relay.urls.urlpatterns,
    *schemas.urls.urlpatterns,
    *reliant.webhooks.urls.urlpatterns,
    *reliant.privacy.urls.urlpatterns,
    *reliant.reference.urls.urlpatterns,
    path("mcp", McpView.as_view()),
    path("health", views.HealthView.as_view()),
    path("ready", views.ReadyView.as_view()),
    path("prometheus", prometheus.scrape),
    path("admin/", include("reliant.dashboard.urls")),
    path("", RedirectView.as_view(url="/admin/")),
]

handler404 = views.not_found
