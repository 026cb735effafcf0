"""Finding, claiming and closing what is owed, without reading through any endpoint's backlog.

A claim is a lease: if its worker is killed, the delivery falls due again. Rows that someone else
has locked are left out of a batch, so that it never deadlocks with an erasure.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Case, F, QuerySet, When
from django.utils import timezone

from reliant.lib import sql
from reliant.webhooks.http import Outcome
from reliant.webhooks.models import Delivery, State

# The pause after each failed attempt; the last one repeats.
BACKOFF_SECONDS = (10, 60, 300, 1800, 3600, 2 * 3600, 4 * 3600)
LEASE_MARGIN_SECONDS = 20

_OWED = "FROM webhooks_delivery WHERE next_attempt_at IS NOT NULL"
# Steps through the index from one endpoint to the next.
_DUE_ENDPOINTS = f"""
WITH RECURSIVE endpoints (name) AS (
    SELECT min(endpoint) {_OWED}
    UNION ALL
    SELECT (SELECT min(endpoint) {_OWED} AND endpoint > name) FROM endpoints WHERE name IS NOT NULL
)
SELECT name, (SELECT project_id {_OWED} AND endpoint = name LIMIT 1) FROM (
    SELECT name, (SELECT min(next_attempt_at) {_OWED} AND endpoint = name) AS since FROM endpoints
) waiting WHERE since <= %(now)s ORDER BY since
"""
_DUE_AT_ENDPOINT = f"""
SELECT id, project_id, conversation_id {_OWED} AND endpoint = %(endpoint)s
AND next_attempt_at <= %(now)s ORDER BY next_attempt_at LIMIT %(limit)s
"""


class Endpoint(NamedTuple):
    name: str
    project_id: int


class Due(NamedTuple):
    id: str
    project_id: int
    conversation_id: str | None


def owed() -> QuerySet[Delivery]:
    return Delivery.objects.filter(next_attempt_at__isnull=False)


def due_endpoints() -> list[Endpoint]:
    """The one that has waited longest comes first."""
    return [Endpoint(*row) for row in sql.fetch(_DUE_ENDPOINTS, {"now": timezone.now()})]


def due_at(endpoint: str, limit: int) -> list[Due]:
    params = {"endpoint": endpoint, "now": timezone.now(), "limit": limit}
    return [Due(*row) for row in sql.fetch(_DUE_AT_ENDPOINT, params)]


def close(deliveries: QuerySet[Delivery], state: State, **outcome: Any) -> int:
    """Nothing more is owed, so a callback's payload, which can be a transcript, goes."""
    payload = Case(When(webhook__isnull=False, then=F("payload")), default=None)
    return deliveries.update(state=state, next_attempt_at=None, payload=payload, **outcome)


def _by_id(ids: Iterable[str]) -> QuerySet[Delivery]:
    return Delivery.objects.filter(pk__in=ids)


def _locked(ids: Iterable[str], *, wait: bool = False) -> QuerySet[Delivery]:
    return _by_id(ids).select_for_update(skip_locked=not wait, of=["self"])


def claim(ids: Collection[str]) -> list[Delivery]:
    """The whole rows, less those that another worker has, or that are no longer to be sent."""
    now, claimed = timezone.now(), []
    lease = timedelta(seconds=settings.WEBHOOK_TIMEOUT_SECONDS + LEASE_MARGIN_SECONDS)
    with sql.atomic():
        for delivery in _locked(ids).select_related("project", "webhook", "end_user"):
            webhook, person = delivery.webhook, delivery.end_user
            if delivery.next_attempt_at is None or delivery.next_attempt_at > now:
                continue
            if (person and person.erased_at) or (webhook is None and not delivery.url):
                delivery.delete()
            elif webhook and not webhook.is_active:
                close(
                    _by_id([delivery.pk]), State.FAILED, last_error="The webhook was switched off."
                )
            else:
                delivery.attempts += 1
                claimed.append(delivery)
        _by_id([each.pk for each in claimed]).update(
            next_attempt_at=now + lease, last_attempt_at=now, attempts=F("attempts") + 1
        )
    return claimed


def record(outcomes: dict[Delivery, Outcome]) -> None:
    """Passes over any that was deleted, closed or claimed again since."""
    # Unrecorded, they would be sent again. Waiting for one row at a time cannot deadlock.
    for delivery in _record_together(outcomes, wait=False):
        _record_together({delivery: outcomes[delivery]}, wait=True)


def _record_together(outcomes: dict[Delivery, Outcome], *, wait: bool) -> list[Delivery]:
    """Returns those that are gone, or that someone else has locked."""
    delivered = defaultdict(list)
    with sql.atomic():
        rows = _locked([each.pk for each in outcomes], wait=wait)
        found = list(rows.values_list("pk", "attempts", "state"))
        still_ours = {(pk, attempts) for pk, attempts, state in found if state == State.PENDING}
        for delivery, outcome in outcomes.items():
            if (delivery.pk, delivery.attempts) not in still_ours:
                continue
            if outcome.error:
                _record_failure(delivery, outcome)
            else:
                delivered[outcome.status].append(delivery.pk)
        for status, ids in delivered.items():
            close(_by_id(ids), State.DELIVERED, last_status=status, last_error="")
    seen = {pk for pk, _, _ in found}
    return [each for each in outcomes if each.pk not in seen]


def _record_failure(delivery: Delivery, outcome: Outcome) -> None:
    row, last = _by_id([delivery.pk]), {"last_status": outcome.status, "last_error": outcome.error}
    pause = BACKOFF_SECONDS[min(delivery.attempts, len(BACKOFF_SECONDS)) - 1]
    retry_at = timezone.now() + timedelta(seconds=pause * random.uniform(1, 1.25))
    if retry_at < delivery.expires_at:
        row.update(next_attempt_at=retry_at, **last)
    else:
        close(row, State.FAILED, **last)
