"""Sends what is owed, at least once.

One thread per process claims deliveries and records outcomes; the requests wait on other threads.
Each endpoint gets only a few of those, so one that hangs delays nobody else. A claim is a lease:
if its worker is killed, the delivery falls due again.
"""

import logging
import random
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Case, F, QuerySet, When
from django.utils import timezone

from reliant.lib import sql
from reliant.webhooks import http
from reliant.webhooks.models import Delivery, State

MAX_AT_ONCE = 128
MAX_AT_ONCE_PER_ENDPOINT = 8
# The pause after each failed attempt; the last one repeats.
BACKOFF_SECONDS = (10, 60, 300, 1800, 3600, 2 * 3600, 4 * 3600)
LEASE_MARGIN_SECONDS = 20
POLL_SECONDS = 0.25

logger = logging.getLogger(__name__)

_wanted = threading.Event()
_sending = threading.Lock()


def owed() -> QuerySet[Delivery]:
    return Delivery.objects.filter(next_attempt_at__isnull=False)


def close(deliveries: QuerySet[Delivery], state: State, **outcome: Any) -> int:
    """Nothing more is owed, so a callback's payload, which can be a transcript, goes."""
    payload = Case(When(webhook__isnull=False, then=F("payload")), default=None)
    return deliveries.update(state=state, next_attempt_at=None, payload=payload, **outcome)


def _due_by_endpoint() -> Iterator[list[Delivery]]:
    """The first few that are due for each endpoint. No endpoint's backlog is read through."""
    queue = owed().order_by("endpoint", "next_attempt_at")
    queue = queue.only("endpoint", "next_attempt_at", "conversation_id")
    endpoint = ""
    while head := list(queue.filter(endpoint__gt=endpoint)[: 4 * MAX_AT_ONCE_PER_ENDPOINT]):
        endpoint, now = head[0].endpoint, timezone.now()
        yield [
            each
            for each in head
            if each.endpoint == endpoint and each.next_attempt_at and each.next_attempt_at <= now
        ]


def _may_start(delivery: Delivery, running: Collection[Delivery]) -> bool:
    beside = [other for other in running if other.endpoint == delivery.endpoint]
    # A conversation's events go one after another.
    waits = delivery.conversation_id and any(
        other.conversation_id == delivery.conversation_id for other in beside
    )
    return len(running) < MAX_AT_ONCE and len(beside) < MAX_AT_ONCE_PER_ENDPOINT and not waits


def _claim(due: Delivery) -> Delivery | None:
    """The whole row, unless another worker was first or it is no longer to be sent."""
    now = timezone.now()
    lease = timedelta(seconds=settings.WEBHOOK_TIMEOUT_SECONDS + LEASE_MARGIN_SECONDS)
    row = Delivery.objects.filter(pk=due.pk)
    with sql.atomic():
        if not row.filter(next_attempt_at=due.next_attempt_at).update(
            next_attempt_at=now + lease, last_attempt_at=now, attempts=F("attempts") + 1
        ):
            return None
        delivery = row.select_related("project", "webhook", "end_user").get()
        webhook, person = delivery.webhook, delivery.end_user
        if (person and person.erased_at) or (webhook is None and not delivery.url):
            row.delete()
        elif webhook and not webhook.is_active:
            close(row, State.FAILED, last_error="The webhook was switched off.")
        else:
            return delivery
    return None


def _send(delivery: Delivery) -> http.Outcome:
    webhook = delivery.webhook
    try:
        return http.post(
            webhook.url if webhook else delivery.url,
            delivery.payload,
            secret=webhook.secret if webhook else delivery.project.callback_secret,
            event=delivery.event,
            delivery_id=delivery.pk,
        )
    except Exception:
        # Raised, it would lose the outcomes of the deliveries that run beside this one.
        logger.exception("delivery not sent", extra={"fields": {"delivery": delivery.pk}})
        return http.Outcome(error="The server could not send it. Its log has the cause.")


def _record(delivery: Delivery, outcome: http.Outcome) -> None:
    # Matches nothing if the delivery was deleted, closed or claimed again meanwhile.
    row = owed().filter(pk=delivery.pk, attempts=delivery.attempts)
    last = {"last_status": outcome.status, "last_error": outcome.error}
    pause = BACKOFF_SECONDS[min(delivery.attempts, len(BACKOFF_SECONDS)) - 1]
    retry_at = timezone.now() + timedelta(seconds=pause * random.uniform(1, 1.25))
    with sql.atomic():
        if not outcome.error:
            close(row, State.DELIVERED, **last)
        elif retry_at < delivery.expires_at:
            row.update(next_attempt_at=retry_at, **last)
        else:
            close(row, State.FAILED, **last)
    if outcome.error:
        fields = {"delivery": delivery.pk, "attempt": delivery.attempts, "error": outcome.error}
        logger.warning("delivery failed", extra={"fields": fields})


def _drain() -> None:
    running: dict[Future[http.Outcome], Delivery] = {}
    with ThreadPoolExecutor(MAX_AT_ONCE, "delivery") as pool:
        while True:
            # Every endpoint's first comes before any endpoint's second.
            places = [place for due in _due_by_endpoint() for place in enumerate(due)]
            for _, due in sorted(places, key=lambda place: (place[0], place[1].next_attempt_at)):
                if _may_start(due, running.values()) and (delivery := _claim(due)):
                    running[pool.submit(_send, delivery)] = delivery
            if not running and not places:
                return
            sql.release_connection()
            for finished in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                _record(running.pop(finished), finished.result())


def send_due() -> None:
    """Send until nothing is due. Returns at once if another thread is already doing so."""
    _wanted.set()
    while _wanted.is_set() and _sending.acquire(blocking=False):
        try:
            _wanted.clear()
            _drain()
        finally:
            _sending.release()
