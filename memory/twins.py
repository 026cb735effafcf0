"""A PAL that shares a profile learns each fact twice: into the profile, and into its own store.

It is shown both, so a fact is deleted or corrected in both.
"""

from typing import Any

from django.db.models import Q, QuerySet

from memory import clues
from memory.models import Bucket, Fact, Learning, MemoryStore, StoreFact


def twin_stores(bucket: Bucket) -> QuerySet[MemoryStore]:
    """The others that learn from any of a store's threads."""
    if not isinstance(bucket, MemoryStore):
        return MemoryStore.objects.none()
    others = MemoryStore.objects.filter(end_user=bucket.end_user_id).exclude(pk=bucket.pk)
    alongside = Learning.objects.filter(thread__in=bucket.learnings.values("thread"))
    return others.filter(pk__in=alongside.values("store"))


def learnings_beside(bucket: Bucket) -> QuerySet[Learning]:
    """Its own, and those of its twin stores."""
    if not isinstance(bucket, MemoryStore):
        own: QuerySet[Learning] = bucket.learnings.all()
        return own
    stores = [bucket.pk, *twin_stores(bucket).values_list("pk", flat=True)]
    return Learning.objects.filter(store__in=stores)


def twins_of(fact: Fact) -> list[Any]:
    """In each twin store, those with its wording or, failing that, its like from the same turn."""
    if not isinstance(fact, StoreFact):
        return []
    same_turn = Q(sources__turn__in=fact.sources.exclude(turn=None).values("turn"))
    candidates = StoreFact.objects.filter(
        Q(fingerprint=fact.fingerprint) | same_turn,
        bucket__in=twin_stores(fact.bucket),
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
