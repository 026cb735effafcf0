"""The text of a person's deleted facts that unfinished learning still keeps."""

from collections.abc import Iterator
from typing import Any

from memory.deleted_text import all_kept
from memory.models import MemoryStore, MemoryTag
from reliant.privacy.subjects import Subject


def deleted_memories(subject: Subject) -> Iterator[dict[str, Any]]:
    """All that is kept for their stores and tags, and elsewhere what their conversations said."""
    if not (everyones := all_kept()):
        return
    stores = MemoryStore.objects.filter(end_user=subject.person_id).values_list("pk", flat=True)
    buckets = {*stores, *subject.tag_ids()}
    conversations = set(subject.conversation_ids())
    found = {
        (text, kept.store_id if kept.store_id in buckets else None, kept.tag_id): None
        for kept in everyones
        if kept.thread_id in conversations or (kept.store_id or kept.tag_id) in buckets
        for text in kept.texts
    }
    tags = MemoryTag.objects.filter(pk__in={tag_id for *_, tag_id in found if tag_id})
    names = dict(tags.values_list("pk", "name"))
    for text, store_id, tag_id in found:
        yield {"memory": text, "store_id": store_id, "tag": tag_id and names.get(tag_id)}
