from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.projects import ignored
from reliant.projects.api import ProjectView, takes
from reliant.projects.fields import (
    Boolean,
    Fields,
    Identifier,
    List,
    Shape,
    Text,
    Timestamp,
    present,
)
from reliant.projects.models import Project
from reliant.webhooks import deliveries, subscriptions
from reliant.webhooks.models import Event, Webhook


class WebhookQuery(Shape):
    ignored = ignored.WEBHOOK_QUERY


class WebhookChanges(Shape):
    ignored = ignored.WEBHOOK

    name = Text(max_length=200, required=False)
    url = Text(required=False)
    secret = Identifier(
        max_length=200,
        required=False,
        allow_null=True,
        allow_blank=True,
        help_text="Signs deliveries. Generated if left out on creation; null sends no signature.",
    )
    events = List(
        child=serializers.ChoiceField(Event.values),
        required=False,
        min_length=1,
        help_text="execution.failed and execution.fallback by default.",
    )
    is_active = Boolean(required=False)
    user_id = Identifier(
        max_length=200,
        required=False,
        allow_null=True,
        allow_blank=True,
        help_text="Given back, and otherwise unused.",
    )


class NewWebhook(WebhookChanges):
    name = Text(max_length=200)
    url = Text()


class WebhookSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    user_id = serializers.SerializerMethodField()
    name = serializers.CharField()
    url = serializers.CharField()
    secret = serializers.SerializerMethodField()
    events = serializers.ListField(child=serializers.ChoiceField(Event.values))
    is_active = serializers.BooleanField()
    created_at = Timestamp()
    updated_at = Timestamp()

    def get_user_id(self, webhook: Webhook) -> str | None:
        return webhook.user_id or None

    def get_secret(self, webhook: Webhook) -> str | None:
        return webhook.secret or None


class WebhookList(serializers.Serializer[Any]):
    webhooks = WebhookSerializer(many=True)


class TestDelivery(serializers.Serializer[Any]):
    success = serializers.BooleanField()
    status_code = serializers.IntegerField(allow_null=True)
    response_body = serializers.CharField(help_text="Its first 2,048 bytes.")
    error = serializers.CharField(allow_null=True)
    payload = serializers.DictField()


class CallbackSecret(serializers.Serializer[Any]):
    secret = serializers.CharField()


class WebhooksView(ProjectView):
    @takes(query=WebhookQuery)
    def get(self, request: Request, query: Fields) -> Response:
        """The project's webhooks, newest first."""
        found = Webhook.objects.filter(project_id=self.project_id).order_by("-created_at")
        return Response(present(WebhookList, {"webhooks": found}))

    @takes(body=NewWebhook)
    def post(self, request: Request, body: Fields) -> Response:
        """Subscribe a URL to execution events."""
        webhook = subscriptions.create_webhook(self.project_id, body)
        return Response(present(WebhookSerializer, webhook), status=201)


class WebhookView(ProjectView):
    def get(self, request: Request, webhook_id: str) -> Response:
        """One webhook."""
        webhook = subscriptions.find_webhook(self.project_id, webhook_id)
        return Response(present(WebhookSerializer, webhook))

    @takes(body=WebhookChanges)
    def put(self, request: Request, webhook_id: str, body: Fields) -> Response:
        """Change the fields that are sent, and keep the others."""
        webhook = subscriptions.find_webhook(self.project_id, webhook_id)
        webhook = subscriptions.update_webhook(webhook, body)
        return Response(present(WebhookSerializer, webhook))

    def delete(self, request: Request, webhook_id: str) -> Response:
        """Delete a webhook and its deliveries, sent or not."""
        subscriptions.delete_webhook(subscriptions.find_webhook(self.project_id, webhook_id))
        return Response(status=204)


class WebhookTestView(ProjectView):
    def post(self, request: Request, webhook_id: str) -> Response:
        """Send a made-up execution.failed now, and report the endpoint's answer."""
        webhook = subscriptions.find_webhook(self.project_id, webhook_id)
        outcome, payload = deliveries.send_test(webhook)
        result = {
            "success": not outcome.error,
            "status_code": outcome.status,
            "response_body": outcome.body,
            "error": outcome.error or None,
            "payload": payload,
        }
        return Response(present(TestDelivery, result))


class CallbackSecretView(ProjectView):
    def get(self, request: Request) -> Response:
        """The secret that signs what is sent to a conversation's callback_url."""
        secret = Project.objects.get(pk=self.project_id).callback_secret
        return Response(present(CallbackSecret, {"secret": secret}))

    def post(self, request: Request) -> Response:
        """Replace the callback secret. Every later attempt is signed with the new one."""
        secret = subscriptions.rotate_callback_secret(self.project_id)
        return Response(present(CallbackSecret, {"secret": secret}))
