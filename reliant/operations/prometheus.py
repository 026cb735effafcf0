"""GET /prometheus. It spans every project, so it takes the operator's token and not a key."""

import logging
import sqlite3
from collections.abc import Iterator
from typing import Any

import psycopg
from django.conf import settings
from django.db import Error as DatabaseError
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from memory.models import Learning, LearningState
from reliant.lib import jobs, sql
from reliant.operations import meters
from reliant.operations.views import not_found
from reliant.privacy.models import Action, Receipt
from reliant.projects.api import BearerKey
from reliant.webhooks import backlog

logger = logging.getLogger(__name__)

# The rows that record unfinished work, and the column that says since when.
_OWED: dict[str, tuple[QuerySet[Any], str]] = {
    "learning": (
        Learning.objects.filter(state__in=[LearningState.PENDING, LearningState.RUNNING]),
        "queued_at",
    ),
    "delivery": (backlog.owed(), "created_at"),
    "erasure": (Receipt.objects.filter(action=Action.ERASE, completed_at=None), "created_at"),
    "vacuum": (Receipt.objects.filter(vacuum_owed=True), "created_at"),
}


def _backlog() -> list[GaugeMetricFamily]:
    queued = GaugeMetricFamily("reliant_jobs_queued", "Jobs ready to run.", labels=["queue"])
    for queue in jobs.THREADS:
        queued.add_metric([queue.name], queue.pending_count())
    owed = GaugeMetricFamily("reliant_work_owed", "Unfinished background work.", labels=["kind"])
    age = GaugeMetricFamily(
        "reliant_work_owed_age_seconds", "The age of the oldest of it.", labels=["kind"]
    )
    for kind, (rows, since) in _OWED.items():
        found, now = rows.aggregate(count=Count("*"), oldest=Min(since)), timezone.now()
        owed.add_metric([kind], found["count"])
        age.add_metric([kind], (now - (found["oldest"] or now)).total_seconds())
    given_up = Learning.objects.filter(state=LearningState.FAILED).count()
    failed = GaugeMetricFamily("reliant_learning_failed", "Learning that awaits a retry.", given_up)
    return [queued, owed, age, failed]


class _Database(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        try:
            backlog = _backlog()
        # The queues have connections of their own, and raise the drivers' errors.
        except (DatabaseError, psycopg.Error, sqlite3.Error):
            logger.exception("the backlog cannot be read")
            sql.drop_broken_connections()
            backlog = []
        yield GaugeMetricFamily(
            "reliant_database_up", "Whether the database answered this scrape.", bool(backlog)
        )
        yield from backlog


def scrape(request: HttpRequest) -> HttpResponse:
    if not settings.PROMETHEUS_TOKEN:
        return not_found(request)
    if not constant_time_compare(BearerKey().secret(request), settings.PROMETHEUS_TOKEN):
        message = "Send RELIANT_PROMETHEUS_TOKEN as a bearer token."
        body = {"error": "Authentication required", "message": message}
        return JsonResponse(body, status=401, headers={"WWW-Authenticate": "Bearer"})
    registry = meters.of_all_processes()
    registry.register(_Database())
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)
