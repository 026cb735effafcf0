"""Forgetting stored replies. Only a hash of the key stays, so that a repeat gets a 410.

This also reaches requests that are still running, which then store nothing.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Case, Exists, F, OuterRef, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.utils import timezone

from reliant.idempotency.models import IdempotencyKey

FORGOTTEN = dict.fromkeys(
    ("fingerprint", "end_user", "conversation_id", "status", "reply", "answered_at")
)


def expiry() -> datetime:
    return timezone.now() + timedelta(hours=settings.IDEMPOTENCY_HOURS)


def forget(keys: QuerySet[IdempotencyKey]) -> int:
    return keys.filter(fingerprint__isnull=False).update(
        expires_at=Case(When(status=None, then=Value(expiry())), default=F("expires_at")),
        **FORGOTTEN,
    )


def forget_conversations(conversation_ids: Any) -> int:
    """Takes the ids of threads or PAL conversations, as a list or as a query that selects them."""
    return forget(IdempotencyKey.objects.filter(conversation_id__in=conversation_ids))


def forget_turns(thread_ids: Iterable[str], turns: QuerySet[Any]) -> int:
    """Forget the requests that were running on a turn's thread at its `created_at`."""
    keys = IdempotencyKey.objects.filter(conversation_id__in=list(thread_ids))
    keys = keys.alias(until=Coalesce("answered_at", Value(timezone.now())))
    during = turns.filter(
        thread=OuterRef("conversation_id"),
        created_at__gte=OuterRef("created_at"),
        created_at__lte=OuterRef("until"),
    )
    return forget(keys.filter(Exists(during)))


def forget_execution(project_id: int, person: int | None, execution_id: str) -> int:
    """Forget the request whose reply has this execution, with every part of it if it is a batch."""
    keys = IdempotencyKey.objects.filter(project=project_id, end_user=person)
    holding = keys.filter(reply__contains=execution_id).values_list("fingerprint", flat=True)
    return forget(keys.filter(fingerprint__in=list(holding)))
