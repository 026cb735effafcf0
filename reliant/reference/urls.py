from django.urls import path, re_path

from reliant.reference import views

urlpatterns = [
    path("openapi.json", views.DocumentView.as_view()),
    re_path(r"^docs/?$", views.page),
]
