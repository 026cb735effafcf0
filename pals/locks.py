"""The locks that writers take, in this order: people, conversations, tags, stores.

People are locked by id, and then the new ones are made by digest. Tags are locked or made by
digest. A transaction that works through batches takes all its people before its first tag, or it
would deadlock with a conversation that needs something from two of its batches.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from django.db.models import F, Model, Q, QuerySet
from django.utils import timezone

from pals.batching import Pile, batches
from pals.models import Bucket, Conversation, MemoryStore, MemoryTag, Party
from pals.planner import with_fresh_statistics
from reliant.lib import sql
from reliant.lib.ids import digest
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


def ensure_and_lock_people(
    project_id: int, identifiers: Collection[str], also: Collection[int] = ()
) -> dict[str, int]:
    """The row id of each identifier, made if need be. `also` are the ids of more people to lock."""
    missing = {digest(identifier): identifier for identifier in identifiers}
    wanted = Q(project_id=project_id, digest__in=list(missing)) | Q(pk__in=also)
    found = locked(EndUser.objects.filter(wanted)).values_list("digest", "pk")
    people = {missing.pop(key): pk for key, pk in found if key in missing}
    made = EndUser.objects.bulk_create(
        [
            EndUser(project_id=project_id, identifier=missing[key], digest=key)
            for key in sorted(missing)
        ],
        # The update changes nothing: it locks and returns someone who was made just now.
        update_conflicts=True,
        unique_fields=["project", "digest"],
        update_fields=["identifier"],
    )
    return people | {person.identifier: person.pk for person in made}


class Crowd(NamedTuple):
    identifiers: Collection[str] = ()
    ids: Collection[int] = ()


def ensure_and_lock_crowds(project_id: int, crowds: Iterable[Crowd]) -> None:
    """The same for any number of people, who come a batch at a time and in any order."""
    with Pile(1) as known, Pile(2) as new:
        for identifiers, ids in crowds:
            named = {digest(identifier): identifier for identifier in identifiers}
            found = EndUser.objects.filter(project_id=project_id, digest__in=list(named))
            existing = dict(found.values_list("digest", "pk"))
            known.add((pk,) for pk in [*ids, *existing.values()])
            new.add(row for row in named.items() if row[0] not in existing)
        for batch in batches(known):
            lock_people(pk for (pk,) in batch)
        for batch in with_fresh_statistics(batches(new)):
            ensure_and_lock_people(project_id, [identifier for _, identifier in batch])


def locked_tags(tags: QuerySet[MemoryTag]) -> list[MemoryTag]:
    return list(locked(tags).order_by("digest"))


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
