"""A PAL that shares a profile learns each fact twice: into the profile, and into its own store.

It is shown both, so the two copies, its twins, are deleted, corrected and retired together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from memory import clues, locks
from memory.models import Bucket, ConversationThread, Fact, Learning, MemoryStore, StoreFact


def _twin_stores(bucket: MemoryStore) -> QuerySet[MemoryStore]:
    """The others, if it is among a profile and the stores that learn from its threads."""
    theirs = MemoryStore.objects.filter(end_user=bucket.person_id)
    shared = Learning.objects.filter(store__in=theirs.filter(pal=None)).values("thread")
    sharing = theirs.filter(pk__in=Learning.objects.filter(thread__in=shared).values("store"))
    return sharing.exclude(pk=bucket.pk) if sharing.filter(pk=bucket.pk).exists() else theirs.none()


@contextmanager
def changing(bucket: Bucket, speaker: int | None) -> Iterator[None]:
    """Twin stores too, and first: a worker locks a store before any of its learnings."""
    with locks.changing(bucket, speaker):
        if isinstance(bucket, MemoryStore):
            locks.note_changes(_twin_stores(bucket))
        yield


def learnings_beside(bucket: Bucket) -> QuerySet[Learning]:
    """Its own, and those of its twin stores."""
    if not isinstance(bucket, MemoryStore):
        own: QuerySet[Learning] = bucket.learnings.all()
        return own
    stores = [bucket.pk, *_twin_stores(bucket).values_list("pk", flat=True)]
    return Learning.objects.filter(store__in=stores)


def twins_of(fact: Fact) -> list[Any]:
    if not isinstance(fact, StoreFact):
        return []
    direct = _copies_of(fact)
    # Two PALs have no turn in common, so their wordings are linked only by way of the profile's.
    further = [each for twin in direct if twin.bucket.is_profile for each in _copies_of(twin)]
    return [each for each in dict.fromkeys([*direct, *further]) if each.bucket_id != fact.bucket_id]


def retire_twins(fact: Fact, at: datetime, thread: ConversationThread) -> None:
    """Call before a thread retires a profile's fact, with the person locked.

    A store that learns from that thread does so by itself, and a PAL that no longer shares the
    profile would not be shown what replaced the fact.
    """
    twins = StoreFact.objects.filter(
        pk__in=[each.pk for each in twins_of(fact)],
        bucket__pal__memory_profile=True,
        said_at__lte=at,
    ).exclude(bucket__learnings__thread=thread)
    locks.note_changes(MemoryStore.objects.filter(pk__in=twins.values("bucket")))
    twins.update(retired_at=at, retired_by=thread)


def _copies_of(fact: StoreFact) -> list[StoreFact]:
    """In each twin store, those with its wording or, failing that, its like from the same turn."""
    same_turn = Q(sources__turn__in=fact.sources.exclude(turn=None).values("turn"))
    candidates = StoreFact.objects.filter(
        Q(fingerprint=fact.fingerprint) | same_turn,
        bucket__in=_twin_stores(fact.bucket),
        retired_at__isnull=fact.retired_at is None,
    )
    found = list(candidates.select_related("bucket").distinct().order_by("pk"))
    exact = [each for each in found if each.fingerprint == fact.fingerprint]
    settled = {each.bucket_id for each in exact}
    return exact + [each for each in found if each.bucket_id not in settled and _alike(each, fact)]


def _alike(one: Fact, other: Fact) -> bool:
    """One has every telling word of the other."""
    pairs = ((clues.of_fact(one.text), other.text), (clues.of_fact(other.text), one.text))
    return any(clues.found_in(text, wanted) == wanted for wanted, text in pairs)
