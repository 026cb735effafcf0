from django.urls import path

from reliant.webhooks import api

urlpatterns = [
    path("webhooks", api.WebhooksView.as_view()),
    path("webhooks/<str:webhook_id>", api.WebhookView.as_view()),
    path("webhooks/<str:webhook_id>/test", api.WebhookTestView.as_view()),
    path("callback-secret", api.CallbackSecretView.as_view()),
]
