from django.urls import path

from reliant.relay import views

urlpatterns = [
    path("v1/chat/completions", views.ChatView.as_view()),
    path("v1/responses", views.ResponsesView.as_view()),
    path("v1/messages", views.MessagesView.as_view()),
    path("v1/models", views.ModelsView.as_view()),
]
