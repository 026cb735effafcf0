"""The hand-written SQL that finds what a reply depends on."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from memory.loading import STILL_LEARNING
from memory.models import MemoryStore, MemoryTag
from memory.search.buckets import BucketState
from memory.search.turns import ThreadState
from reliant.lib import sql

_ITS_PEOPLE = """
FROM projects_enduser
WHERE id IN (SELECT end_user_id FROM memory_party WHERE thread_id = %(conversation)s)
"""
# One row for each tag, or a single one if there are none.
_READ = f"""
SELECT tag.id, tag.revision, tag.owner_id IS NULL,
       store.id, store.revision,
       EXISTS (SELECT 1 FROM memory_learning learning WHERE learning.store_id = store.id
               AND {STILL_LEARNING} AND learning.thread_id <> c.id),
       thread.revision, thread.turn_count,
       pal.system_prompt, pal.context, c.context,
       pal.model, pal.is_active, thread.closed, thread.last_active_at < %(long_ago)s,
       thread.end_user_id, (SELECT min(id) {_ITS_PEOPLE})
FROM pals_conversation c
JOIN memory_conversationthread thread ON thread.id = c.id
JOIN pals_pal pal ON pal.id = c.pal_id
LEFT JOIN memory_memorystore store ON store.id = c.store_id
LEFT JOIN pals_conversation_tags link ON link.conversation_id = c.id
LEFT JOIN memory_memorytag tag ON tag.id = link.memorytag_id
    AND (SELECT erased_at FROM projects_enduser WHERE id = tag.owner_id) IS NULL
WHERE c.id = %(conversation)s AND c.project_id = %(project)s AND c.hidden_at IS NULL
    AND NOT EXISTS (SELECT 1 {_ITS_PEOPLE} AND erased_at IS NOT NULL)
ORDER BY link.id
"""


@dataclass(slots=True)
class ConversationState:
    project_id: int
    # When the reply was asked for, which is the message's place in the transcript.
    arrived_at: datetime
    thread: ThreadState
    buckets: list[BucketState]
    # With the PAL's context and the conversation's.
    system_prompt: str
    model: str
    pal_is_active: bool
    ended: bool
    nearly_idle: bool
    named_person: int | None
    # One of those whom the conversation is erased with.
    party: int | None


def read_conversation(
    project_id: int, conversation_id: str, nearly_idle_before: datetime
) -> ConversationState | None:
    arrived_at = timezone.now()
    names = {"project": project_id, "conversation": conversation_id, "long_ago": nearly_idle_before}
    if not (rows := sql.fetch(_READ, names)):
        return None
    store, revision, has_unlearned = rows[0][3:6]
    buckets = [BucketState(MemoryTag, *row[:3]) for row in rows if row[0]]
    if store:
        buckets.append(BucketState(MemoryStore, store, revision, has_unlearned=has_unlearned))
    thread = ThreadState(conversation_id, *rows[0][6:8])
    system_prompt = "\n\n".join(filter(None, rows[0][8:11]))
    return ConversationState(project_id, arrived_at, thread, buckets, system_prompt, *rows[0][11:])
