"""When a profile learns from a thread, which may never close: once it is idle, or has grown.

A new turn opens the thread's Learning, a sweep queues it, and it rests when it has read what was
there. A quiet thread's is done, so no sweep reads it.
"""

from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory.models import Learning, LearningState
from memory.models.stores import new_store_id
from reliant.lib import sql

GROWN_TURNS = 20

_ENSURE_PROFILE = """
INSERT INTO memory_memorystore (id, project_id, end_user_id, revision, created_at, updated_at)
SELECT %(new_id)s, project_id, end_user_id, 0, %(now)s, %(now)s FROM memory_conversationthread
WHERE id = %(thread)s
ON CONFLICT DO NOTHING RETURNING id
"""
# A new one starts just before these turns: earlier ones taught a profile that was deleted.
_OPEN = """
INSERT INTO memory_learning AS learning (thread_id, store_id, model, state, learned_turn, added_at,
    added_turns, summary, error, tries, learned_chars, lease, forgotten)
SELECT thread.id, profile.id, %(model)s, 'open', %(before)s, %(now)s, %(count)s,
    '', '', 0, 0, '', '{}'
FROM memory_conversationthread thread
JOIN memory_memorystore profile ON profile.end_user_id = thread.end_user_id AND pal_id IS NULL
WHERE thread.id = %(thread)s
ON CONFLICT (thread_id, store_id) WHERE added_at IS NOT NULL DO UPDATE SET
    added_at = excluded.added_at, added_turns = learning.added_turns + excluded.added_turns,
    model = coalesce(nullif(excluded.model, ''), learning.model), finished_at = NULL,
    state = CASE WHEN learning.state IN ('done', 'failed') THEN 'open' ELSE learning.state END,
    tries = CASE WHEN learning.state = 'failed' THEN 0 ELSE learning.tries END
RETURNING id
"""


def note_turns(thread_id: str, turn_ids: list[int], model: str = "") -> None:
    """Call in the transaction that adds turns `for_profile`, with their person locked.

    `model` is the one that answered, if any did. The profile is made if need be.
    """
    params = {
        "thread": thread_id,
        "before": min(turn_ids) - 1,
        "count": len(turn_ids),
        "model": model,
        "now": timezone.now(),
    }
    if not sql.fetch(_OPEN, params):
        sql.fetch(_ENSURE_PROFILE, {**params, "new_id": new_store_id()})
        sql.fetch(_OPEN, params)


def due() -> QuerySet[Learning]:
    quiet_since = timezone.now() - timedelta(minutes=settings.CONVERSATION_IDLE_MINUTES)
    ready = Q(added_at__lte=quiet_since) | Q(added_turns__gte=GROWN_TURNS)
    return Learning.objects.filter(ready, state=LearningState.OPEN)
