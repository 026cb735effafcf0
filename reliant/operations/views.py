"""Routes about the service itself."""

from django.db import connection
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

import reliant
from reliant.projects.api import PublicView
from reliant.projects.fields import Timestamp, present


class HealthSerializer(serializers.Serializer[object]):
    status = serializers.CharField()
    version = serializers.CharField()
    timestamp = Timestamp()


class HealthView(PublicView):
    """The process is up. Needs no key, and does not touch the database."""

    def get(self, request: Request) -> Response:
        health = {"status": "ok", "version": reliant.__version__, "timestamp": timezone.now()}
        return Response(present(HealthSerializer, health))


class ReadyView(HealthView):
    """The process is up and its database answers; 503 otherwise. Needs no key."""

    def get(self, request: Request) -> Response:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM django_migrations LIMIT 1")
        return super().get(request)


def not_found(request: HttpRequest, exception: Exception | None = None) -> JsonResponse:
    return JsonResponse({"error": "Not found", "message": "There is no such route."}, status=404)
