"""The locks that writers take, in this order: people, threads, tags, stores.

Tags are locked or made in the order of their digests, and the rest by id.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import TypeVar

from django.db.models import F, QuerySet
from django.utils import timezone

from memory.models import Bucket, ConversationThread, MemoryStore, MemoryTag, Party, RecentTurn
from reliant.lib import sql
from reliant.lib.rows import locked
from reliant.projects.errors import NotFound
from reliant.projects.people import being_erased, lock_people, refuse_if_opted_out

AnyBucket = TypeVar("AnyBucket", bound=Bucket)


def lock_threads(ids: Collection[str]) -> list[ConversationThread]:
    """With their people. Leaves out any that is gone, or that an erasure is seeing to."""
    threads = ConversationThread.objects.filter(pk__in=ids)
    if not lock_people(chain.from_iterable(threads.values_list("end_user", "parties__end_user"))):
        threads = threads.exclude(end_user__in=being_erased()).exclude(
            pk__in=Party.threads_being_erased()
        )
    return list(locked(threads))


def lock_thread(thread_id: str) -> ConversationThread | None:
    return next(iter(lock_threads([thread_id])), None)


def lock_buckets(buckets: QuerySet[AnyBucket]) -> list[AnyBucket]:
    return list(locked(buckets).order_by("digest" if buckets.model is MemoryTag else "pk"))


def same_row(bucket: AnyBucket) -> QuerySet[AnyBucket]:
    return bucket._meta.default_manager.filter(pk=bucket.pk)  # type: ignore[union-attr]


def lock_bucket(bucket: AnyBucket) -> AnyBucket | None:
    return locked(same_row(bucket)).first()


def note_change(bucket: Bucket) -> None:
    """Call inside the transaction that changes a bucket's pins, facts or summaries."""
    note_changes(same_row(bucket))


def note_changes(buckets: QuerySet[AnyBucket]) -> None:
    buckets.update(revision=F("revision") + 1, updated_at=timezone.now())


@contextmanager
def changing(bucket: Bucket, *also: int | None, only_adds: bool = False) -> Iterator[None]:
    """A transaction that changes a bucket. `also` are more people that the change is about."""
    with sql.atomic():
        if not lock_people([bucket.person_id, *also]) or lock_bucket(bucket) is None:
            raise NotFound("Memory store" if isinstance(bucket, MemoryStore) else "Memory tag")
        if only_adds:
            refuse_if_opted_out(bucket.person_id)
        yield
        note_change(bucket)
        if not only_adds:
            RecentTurn.drop_blocks(bucket.person_id, *also)
