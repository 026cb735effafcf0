"""What unfinished learning keeps of a deleted fact, so as not to learn it again.

A learning files the fact's text under the thread that said it. That may be another than its own,
and after a migration one that never used its store or tag.
"""

from collections.abc import Collection, Iterable
from datetime import datetime
from itertools import chain
from typing import NamedTuple

from django.db.models import Q
from django.utils import timezone

from memory import locks, twins
from memory.models import UNFINISHED, Fact, Learning, MemoryStore, MemoryTag, TagMemory
from memory.wording import fingerprint


class Kept(NamedTuple):
    learning_id: int
    store_id: str | None
    tag_id: str | None
    thread_id: str
    texts: list[str]


def keep_out(fact: Fact) -> None:
    """Keep what a fact said from coming back by way of unfinished learning."""
    sources = list(fact.sources.values_list("thread_id", "quote"))
    its_threads = {thread for thread, _ in sources}
    learnings = twins.learnings_beside(fact.bucket)
    unfinished = learnings.filter(state__in=UNFINISHED)
    if isinstance(fact, TagMemory) and fact.bucket.owner_id is None:
        theirs = Q(thread__in=its_threads)
        if fact.speaker_id:
            theirs |= Q(thread__parties__end_user=fact.speaker_id)
        unfinished = unfinished.filter(theirs)
    wordings = [fact.fingerprint, *(fingerprint(quote) for _, quote in sources if quote)]
    for learning in unfinished:
        forgotten = learning.forgotten
        forgotten.setdefault("at", {}).update(dict.fromkeys(wordings, timezone.now().timestamp()))
        # For the model to tell a paraphrase by, filed under each thread that says it anyway.
        for thread in {thread for thread, quote in sources if quote}:
            forgotten.setdefault("texts", {}).setdefault(thread, []).append(fact.text)
        learnings.filter(pk=learning.pk).update(forgotten=forgotten)


def is_kept_out(learning: Learning, wordings: Iterable[str], said_at: datetime) -> bool:
    """Whether any is that of a fact which was deleted or corrected after this was said."""
    gone_at = learning.forgotten.get("at", {})
    return any(said_at.timestamp() <= gone_at.get(fingerprint(text), 0) for text in wordings)


def texts_of(learning: Learning) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(learning.forgotten.get("texts", {}).values())))


def all_kept() -> list[Kept]:
    """They are few: only deleting or rewording a fact beside unfinished learning leaves one."""
    holding = Learning.objects.filter(state__in=UNFINISHED).exclude(forgotten={})
    return [
        Kept(pk, store, tag, thread, texts)
        for pk, store, tag, forgotten in holding.values_list("pk", "store", "tag", "forgotten")
        for thread, texts in forgotten.get("texts", {}).items()
    ]


def kept_from(thread_ids: Collection[str]) -> list[Kept]:
    return [kept for kept in all_kept() if kept.thread_id in thread_ids]


def drop(thread_ids: Collection[str]) -> None:
    """Call with the threads locked, when their turns go: the text was kept beside those."""
    if not (going := kept_from(thread_ids)):
        return
    locks.lock_buckets(MemoryTag.objects.filter(pk__in={kept.tag_id for kept in going}))
    locks.lock_buckets(MemoryStore.objects.filter(pk__in={kept.store_id for kept in going}))
    for learning in Learning.objects.filter(pk__in={kept.learning_id for kept in going}):
        for thread_id in thread_ids:
            learning.forgotten.get("texts", {}).pop(thread_id, None)
        learning.save(update_fields=["forgotten"])
