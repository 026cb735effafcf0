from django.urls import path

from schemas import views

urlpatterns = [
    path("schemas", views.SchemasView.as_view()),
    path("schemas/<str:schema_id>", views.SchemaView.as_view()),
    path("schemas/<str:schema_id>/versions", views.VersionsView.as_view()),
    path("executions", views.ExecutionsView.as_view()),
    path("executions/<str:execution_id>", views.ExecutionView.as_view()),
]
