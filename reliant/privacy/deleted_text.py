"""The text of deleted facts, which learning keeps until it is done so as not to learn them again.

A learning files each text under the conversation that said it. That may be another than its own,
and after a migration one that never used its store or tag.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pals import locks
from pals.facts import UNFINISHED, drop_deleted_text
from pals.models import Conversation, Learning, MemoryStore, MemoryTag
from reliant.privacy.subjects import Subject


class _Kept(NamedTuple):
    store_id: str | None
    tag_id: str | None
    conversation_id: str
    texts: list[str]


def _all_kept() -> list[_Kept]:
    """They are few: only deleting or rewording a fact beside unfinished learning leaves one."""
    holding = Learning.objects.filter(state__in=UNFINISHED).exclude(forgotten={})
    return [
        _Kept(store_id, tag_id, conversation_id, texts)
        for store_id, tag_id, forgotten in holding.values_list("store", "tag", "forgotten")
        for conversation_id, texts in forgotten.get("texts", {}).items()
    ]


def deleted_memories(subject: Subject) -> Iterator[dict[str, Any]]:
    """All that is kept for their stores and tags, and elsewhere what their conversations said."""
    if not (everyones := _all_kept()):
        return
    stores = MemoryStore.objects.filter(end_user=subject.person_id).values_list("pk", flat=True)
    buckets = {*stores, *subject.tag_ids()}
    conversations = {row["conversation_id"] for row in subject.conversation_ids()}
    found = {
        (text, kept.store_id if kept.store_id in buckets else None, kept.tag_id): None
        for kept in everyones
        if kept.conversation_id in conversations or (kept.store_id or kept.tag_id) in buckets
        for text in kept.texts
    }
    tags = MemoryTag.objects.filter(pk__in={tag_id for *_, tag_id in found if tag_id})
    names = dict(tags.values_list("pk", "name"))
    for text, store_id, tag_id in found:
        yield {"memory": text, "store_id": store_id, "tag": tag_id and names.get(tag_id)}


def drop_for(conversation_ids: list[str]) -> None:
    """Call with the conversations locked, when their transcripts go."""
    ids = set(conversation_ids)
    if not (going := [kept for kept in _all_kept() if kept.conversation_id in ids]):
        return
    # All at once, so that they are locked in order.
    locks.locked_tags(MemoryTag.objects.filter(pk__in={kept.tag_id for kept in going}))
    list(locks.locked(MemoryStore.objects.filter(pk__in={kept.store_id for kept in going})))
    said_in = {kept.conversation_id for kept in going}
    for conversation in Conversation.objects.filter(pk__in=said_in):
        drop_deleted_text(conversation)
