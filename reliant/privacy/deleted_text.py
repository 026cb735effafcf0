"""The text of deleted facts, which learning keeps until it is done so as not to learn them again.

A learning files each text under the conversation that said it, which may be another than its own.
"""

from collections.abc import Iterator
from typing import Any

from django.db.models import Q, QuerySet

from pals.facts import drop_deleted_text
from pals.models import Conversation, Learning, LearningState, MemoryStore
from reliant.privacy.subjects import Subject

_UNFINISHED = [state for state in LearningState if state != LearningState.DONE]


def _holding_text() -> QuerySet[Learning]:
    return Learning.objects.filter(state__in=_UNFINISHED).exclude(forgotten={})


def _tags_used_by(conversations: Any) -> QuerySet[Any, Any]:
    used = Conversation.tags.through.objects.filter(conversation__in=conversations)
    return used.values("memorytag")


def deleted_memories(subject: Subject) -> Iterator[dict[str, Any]]:
    """All that their stores and tags keep, and in shared tags what their conversations said."""
    own_tags, conversations = subject.tag_ids(), subject.conversation_ids()
    stores = MemoryStore.objects.filter(end_user=subject.person_id)
    found: dict[tuple[str, str | None, str | None], None] = {}
    for place in (
        Q(store__in=stores),
        Q(tag__in=own_tags),
        Q(tag__in=_tags_used_by(conversations)) & ~Q(tag__in=own_tags),
    ):
        for learning in _holding_text().filter(place).select_related("tag").order_by("pk"):
            texts, tag = learning.forgotten.get("texts", {}), learning.tag
            if tag and tag.pk not in own_tags:
                theirs = Conversation.objects.filter(pk__in=conversations).filter(pk__in=texts)
                texts = {pk: texts[pk] for pk in theirs.values_list("pk", flat=True)}
            for said in texts.values():
                found |= {(text, learning.store_id, tag and tag.name): None for text in said}
    for text, store_id, name in found:
        yield {"memory": text, "store_id": store_id, "tag": name}


def drop_from_tags(conversations: QuerySet[Conversation]) -> None:
    """Before they are erased: someone else's learning may keep what they said."""
    near = _holding_text().filter(tag__in=_tags_used_by(conversations))
    kept = near.values_list("forgotten", flat=True)
    filed_under = {pk for forgotten in kept for pk in forgotten.get("texts", {})}
    for conversation in conversations.filter(pk__in=filed_under):
        drop_deleted_text(conversation)
