"""The locks that writers take, in this order: people, conversations, buckets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db.models import F, Model, QuerySet
from django.utils import timezone

from pals.models import Bucket, Conversation, MemoryStore, MemoryTag, Party
from reliant.lib import sql
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser

AnyBucket = TypeVar("AnyBucket", bound=Bucket)
_Row = TypeVar("_Row", bound=Model)


def locked(rows: QuerySet[_Row]) -> QuerySet[_Row]:
    return rows.select_for_update(no_key=True).order_by("pk")


def lock_people(ids: Iterable[int | None]) -> bool:
    """False if any of them is erased or being erased: then nothing may be added for them."""
    wanted = {person for person in ids if person is not None}
    marks = locked(EndUser.objects.filter(pk__in=wanted)).values_list("erased_at", flat=True)
    return list(marks) == [None] * len(wanted)


def lock_conversation(conversation_id: str) -> tuple[Conversation | None, bool]:
    """The conversation as it is now, if it still exists, and whether it may be added to."""
    parties = Party.objects.filter(conversation_id=conversation_id)
    nobody_erased = lock_people(parties.values_list("end_user_id", flat=True))
    conversation = locked(Conversation.objects.filter(pk=conversation_id)).first()
    return conversation, nobody_erased and conversation is not None


def same_row(bucket: AnyBucket) -> QuerySet[AnyBucket]:
    return bucket._meta.default_manager.filter(pk=bucket.pk)  # type: ignore[union-attr]


def lock_bucket(bucket: AnyBucket) -> AnyBucket | None:
    return locked(same_row(bucket)).first()


def person_of(bucket: Bucket) -> int | None:
    if isinstance(bucket, MemoryStore):
        return bucket.end_user_id
    assert isinstance(bucket, MemoryTag)
    return bucket.owner_id


def note_change(bucket: Bucket) -> None:
    """Call inside the transaction that changes a bucket's pins, facts or summaries."""
    note_changes(same_row(bucket))


def note_changes(buckets: QuerySet[AnyBucket]) -> None:
    buckets.update(revision=F("revision") + 1, updated_at=timezone.now())


@contextmanager
def changing(bucket: Bucket, *also: int | None) -> Iterator[None]:
    """A transaction that changes a bucket. `also` are more people that the change is about."""
    with sql.atomic():
        if not lock_people([person_of(bucket), *also]) or lock_bucket(bucket) is None:
            raise NotFound("Memory store" if isinstance(bucket, MemoryStore) else "Memory tag")
        yield
        note_change(bucket)
