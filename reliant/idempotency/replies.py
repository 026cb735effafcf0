"""Forgetting stored replies. The key stays as a bare hash until it expires; its replay is a 410.

This also reaches requests that are still running, which then store nothing.
"""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Case, Exists, F, OuterRef, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from reliant.idempotency.models import IdempotencyKey


def expiry() -> datetime:
    return timezone.now() + timedelta(hours=settings.IDEMPOTENCY_HOURS)


def forget(keys: QuerySet[IdempotencyKey]) -> int:
    return keys.filter(fingerprint__isnull=False).update(
        expires_at=Case(When(status=None, then=Value(expiry())), default=F("expires_at")),
        fingerprint=None,
        end_user=None,
        conversation_id=None,
        status=None,
        reply=None,
        answered_at=None,
    )


def forget_conversations(conversation_ids: Any) -> int:
    """Takes the ids of threads or PAL conversations, as a list or as a query that selects them."""
    return forget(IdempotencyKey.objects.filter(conversation_id__in=conversation_ids))


def forget_turns(conversation_id: str, turns: QuerySet[Any]) -> int:
    """Forget the requests that were running at the `created_at` of any of these turns."""
    keys = IdempotencyKey.objects.filter(conversation_id=conversation_id)
    keys = keys.alias(until=Coalesce("answered_at", Value(timezone.now())))
    during = turns.filter(created_at__gte=OuterRef("created_at"), created_at__lte=OuterRef("until"))
    return forget(keys.filter(Exists(during)))
