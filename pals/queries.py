"""The hand-written SQL that finds what a reply depends on."""

from dataclasses import dataclass
from datetime import datetime

from django.utils import timezone

from memory import profiles
from memory.loading import has_unlearned
from memory.models import MemoryStore, MemoryTag
from memory.search.buckets import BucketState
from memory.search.turns import ThreadState
from pals.models import Pal
from reliant.lib import sql

_ITS_PEOPLE = """
FROM projects_enduser
WHERE id IN (SELECT end_user_id FROM memory_party WHERE thread_id = %(conversation)s)
"""
# One row for each tag, or a single one if there are none.
_READ = f"""
SELECT tag.id, tag.revision, tag.owner_id IS NULL,
       store.id, store.revision, {has_unlearned("store.id", "c.id")},
       {profiles.columns("c.id")},
       thread.revision, thread.turn_count,
       pal.system_prompt, pal.context, c.context,
       pal.model, pal.is_active, thread.closed, thread.last_active_at < %(long_ago)s,
       thread.end_user_id, (SELECT min(id) {_ITS_PEOPLE}),
       pal.memory_profile AND thread.end_user_id IS NOT NULL,
       pal.memory_recall AND store.id IS NOT NULL,
       project.allowed_models, project.masked_kinds, EXISTS (SELECT 1 {_ITS_PEOPLE} AND opted_out)
FROM pals_conversation c
JOIN projects_project project ON project.id = c.project_id
JOIN memory_conversationthread thread ON thread.id = c.id
JOIN pals_pal pal ON pal.id = c.pal_id
LEFT JOIN memory_memorystore store ON store.id = c.store_id
{profiles.join("CASE WHEN pal.memory_profile THEN thread.end_user_id END")}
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
    shares_profile: bool
    recalls: bool
    allowed_models: str = ""
    masked_kinds: str = ""
    opted_out: bool = False
    # Only for one that has not been started, whose greeting is not stored.
    greeting: str = ""


def _system_prompt(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def read_conversation(
    project_id: int, conversation_id: str, nearly_idle_before: datetime
) -> ConversationState | None:
    arrived_at = timezone.now()
    names = {"project": project_id, "conversation": conversation_id, "long_ago": nearly_idle_before}
    if not (rows := sql.fetch(_READ, names)):
        return None
    store, revision, unlearned = rows[0][3:6]
    buckets = [BucketState(MemoryTag, *row[:3]) for row in rows if row[0]]
    if store:
        buckets.append(BucketState(MemoryStore, store, revision, has_unlearned=unlearned))
    buckets += profiles.states(*rows[0][6:9])
    thread = ThreadState(conversation_id, *rows[0][9:11])
    system_prompt = _system_prompt(*rows[0][11:14])
    state = ConversationState(project_id, arrived_at, thread, buckets, system_prompt, *rows[0][14:])
    if state.opted_out:
        state.thread, state.buckets, state.recalls = ThreadState(conversation_id, 0, 0), [], False
    return state


_READ_STORE = f"""
SELECT id, revision, {has_unlearned("store.id", "NULL")} FROM memory_memorystore store
WHERE pal_id = %(pal)s AND end_user_id = %(person)s
    AND NOT (SELECT opted_out FROM projects_enduser WHERE id = %(person)s)
"""


def read_unstarted(pal: Pal, person: int) -> ConversationState:
    """What a conversation would be that was started now, with only a participant tag."""
    stores = [
        BucketState(MemoryStore, store, revision, has_unlearned=unlearned)
        for store, revision, unlearned in sql.fetch(_READ_STORE, {"pal": pal.pk, "person": person})
    ]
    return ConversationState(
        project_id=pal.project_id,
        arrived_at=timezone.now(),
        thread=ThreadState("", 0, 0),
        buckets=stores + (profiles.read(person) if pal.memory_profile else []),
        system_prompt=_system_prompt(pal.system_prompt, pal.context),
        model=pal.model,
        pal_is_active=pal.is_active,
        ended=False,
        nearly_idle=False,
        named_person=person,
        party=person,
        shares_profile=pal.memory_profile,
        recalls=pal.memory_recall,
        greeting=pal.greeting.strip(),
    )
