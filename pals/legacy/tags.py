"""Legacy memory tags."""

from collections.abc import Collection, Mapping

from django.db.models import F, QuerySet

from memory import locks, search
from memory.facts import checked_text, delete_all
from memory.models import MemoryTag, Origin, TagMemory
from memory.wording import fingerprint
from pals.legacy import ownership
from pals.models import MigratedMemory
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.masking import masker_for
from reliant.projects.models import DeletedTag
from reliant.projects.people import (
    being_erased,
    ensure_and_lock_people,
    lock_people,
    refuse_if_opted_out,
)


def visible_tags() -> QuerySet[MemoryTag]:
    """All but those whose owner is being erased."""
    return MemoryTag.objects.exclude(owner__in=being_erased())


def find_tag(project_id: int, name: str) -> MemoryTag | None:
    return visible_tags().filter(project_id=project_id, digest=digest(name)).first()


def lock_tags(
    project_id: int, names: Collection[str], use: ownership.Use = ownership.NOBODY
) -> tuple[list[MemoryTag], int | None]:
    """The tags and the id of the use's participant, made if need be, and locked with the owners.

    Record the use, and then settle the tags' owners.
    """
    expected, owners = ownership.likely_owners(project_id, names, use)
    participants = {*expected.values(), *filter(None, [use.participant])}
    people = ensure_and_lock_people(project_id, participants, owners)
    first_owners = {name: people[participant] for name, participant in expected.items()}
    return _lock_or_create(project_id, names, first_owners), people.get(use.participant or "")


def _lock_or_create(
    project_id: int, names: Collection[str], first_owners: Mapping[str, int]
) -> list[MemoryTag]:
    named = {digest(name): name for name in names}
    MemoryTag.objects.bulk_create(
        [
            MemoryTag(project_id=project_id, digest=key, name=name, owner_id=first_owners.get(name))
            for key, name in sorted(named.items())
        ],
        # The update changes nothing: it locks a tag that exists, in its turn among the new ones.
        update_conflicts=True,
        unique_fields=["project", "digest"],
        update_fields=["name"],
    )
    wanted = MemoryTag.objects.filter(project_id=project_id, digest__in=named)
    held = list(wanted.annotate(erased_at=F("owner__erased_at")).order_by("digest"))
    if erased := [tag.pk for tag in held if tag.erased_at]:
        # The erasure still finds these rows by their owners, and the names start afresh.
        MemoryTag.objects.filter(pk__in=erased).update(name="", digest=F("id"))
        return _lock_or_create(project_id, names, first_owners)
    return list(held)


def ensure_tags(project_id: int, names: Collection[str]) -> list[MemoryTag]:
    """The tags, made if need be, with their owners. Inside a transaction, all are then locked."""
    with sql.atomic():
        held, _ = lock_tags(project_id, names)
        ownership.settle_owners(project_id, held)
        return held


def add_memory(project_id: int, name: str, text: str) -> TagMemory:
    text = checked_text(text, masker_for(project_id))
    with sql.atomic():
        [tag] = ensure_tags(project_id, [name])
        refuse_if_opted_out(tag.owner_id)
        locks.note_change(tag)
        return TagMemory.objects.create(
            bucket=tag, text=text, fingerprint=fingerprint(text), origin=Origin.ADDED
        )


def _people_of(tags: QuerySet[MemoryTag]) -> set[tuple[str, int]]:
    """Each tag's id with its owner, and with those who were given a memory that has no speaker."""
    copies = MigratedMemory.objects.filter(memory__bucket__in=tags, memory__speaker=None)
    return {
        *tags.exclude(owner=None).values_list("pk", "owner"),
        *copies.exclude(store=None).values_list("memory__bucket", "store__end_user").distinct(),
    }


def delete_tags(tags: Collection[MemoryTag]) -> None:
    """Their memories go too. Their conversations stay, and those still active go on without."""
    doomed = MemoryTag.objects.filter(pk__in=[tag.pk for tag in tags])
    with sql.atomic():
        lock_people(person for _, person in _people_of(doomed))
        held = locks.lock_buckets(doomed)
        owners = {(tag.pk, tag.owner_id) for tag in held}
        DeletedTag.objects.bulk_create(
            DeletedTag(tag_id=tag, end_user_id=person, was_theirs=(tag, person) in owners)
            for tag, person in _people_of(doomed)
        )
        delete_all(TagMemory.objects.filter(bucket__in=held))
        doomed.delete()
    for tag in tags:
        search.forget(tag.pk)


def delete_tag(tag: MemoryTag) -> None:
    delete_tags([tag])
