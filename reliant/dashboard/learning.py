"""How far learning has come, on the pages of conversations and of threads."""

from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from memory.learning import queue
from memory.models import ConversationThread, Learning, LearningState
from reliant.dashboard import lists

OVERDUE_AFTER = timedelta(minutes=15)
_UNDER_WAY = (LearningState.PENDING, LearningState.RUNNING)
_LEARNING = {"stuck": "Failed or overdue", "queued": "Under way"}


def stuck_learning() -> QuerySet[Learning]:
    troubled = Q(due_at__lt=timezone.now() - OVERDUE_AFTER) | ~Q(error="")
    return Learning.objects.filter(
        Q(troubled, state__in=_UNDER_WAY) | Q(state=LearningState.FAILED)
    )


def _by_learning(value: str) -> Q:
    found = stuck_learning() if value == "stuck" else Learning.objects.filter(state__in=_UNDER_WAY)
    return Q(pk__in=found.values("thread"))


FILTER = lists.choice_filter("learning", lambda request: _LEARNING.items(), _by_learning)


def card(thread: ConversationThread) -> dict[str, Any]:
    return {
        "learnings": thread.learnings.select_related("tag", "store"),
        "can_retry": queue.retryable(thread.learnings.all()).exists(),
        "overdue_before": timezone.now() - OVERDUE_AFTER,
    }


def retry(thread_id: str) -> str:
    """Says what came of it."""
    return "Learning is queued again." if queue.retry_learning(thread_id) else "Nothing to retry."
