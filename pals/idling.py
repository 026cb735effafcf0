"""Ending conversations that have run out of time, but none that is waiting for a reply."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Case, F, Q, QuerySet, Value, When
from django.utils import timezone

from pals import conversations
from pals.models import Conversation
from reliant.lib import sql

# A reply is stored within the call timeout and this much more.
MARGIN_SECONDS = 60


def _idle_time() -> timedelta:
    return timedelta(minutes=settings.CONVERSATION_IDLE_MINUTES)


def _longest_reply() -> timedelta:
    return timedelta(seconds=settings.CALL_TIMEOUT_SECONDS + MARGIN_SECONDS)


def nearly_idle_before() -> datetime:
    """A conversation that was last active before this could go idle during a reply begun now."""
    return timezone.now() + _longest_reply() - _idle_time()


@contextmanager
def awaiting_reply(conversation_id: str) -> Iterator[None]:
    """Its idle time starts again when this ends, whether or not the reply came."""
    row = Conversation.objects.filter(pk=conversation_id, ended_at=None)
    until = timezone.now() + _longest_reply()
    with sql.atomic():
        if not row.update(awaited_replies=F("awaited_replies") + 1, awaited_until=until):
            raise conversations.already_ended()
    try:
        yield
    finally:
        unless_others = Case(
            When(awaited_replies=1, then=Value(timezone.now())), default=F("awaited_until")
        )
        with sql.atomic():
            row.update(awaited_replies=F("awaited_replies") - 1, awaited_until=unless_others)


def overdue_conversations() -> QuerySet[Conversation]:
    now = timezone.now()
    since = now - _idle_time()
    idle = Q(thread__last_active_at__lte=since) & ~Q(awaited_until__gt=since)
    return conversations.stored_conversations().filter(idle | Q(expires_at__lte=now), ended_at=None)


def end_if_overdue(conversation_id: str) -> None:
    with sql.atomic():
        conversation = conversations.lock_conversation(conversation_id)
        if not conversation or not overdue_conversations().filter(pk=conversation_id).exists():
            return
        if conversation.expires_at and conversation.expires_at <= timezone.now():
            reason = "max_call_duration reached"
        elif conversation.thread.turns.exclude(input="").exists():
            reason = "participant_left_timeout reached"
        else:
            reason = "participant_absent_timeout reached"
        conversations.end_conversation(conversation, reason)
