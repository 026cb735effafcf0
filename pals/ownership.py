"""Whose a legacy tag is.

A tag is owned when it is named `<participant>-<pal id>` (or with `_`) for a PAL of the project and
no other PAL or named person has used it, or when it was migrated whole. Any other is shared.
"""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from pals import locks
from pals.models import MemoryTag, Pal, Party
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person

SEPARATORS = "-_"
_MAX_PAL_ID_CHARS = 64


class Reading(NamedTuple):
    participant: str
    pal: Pal


def splits(name: str) -> dict[str, str]:
    """Each ending of the name that could be a PAL's id, with the participant before it."""
    places = range(max(1, len(name) - _MAX_PAL_ID_CHARS - 1), len(name) - 1)
    return {name[at + 1 :]: name[:at] for at in places if name[at] in SEPARATORS}


def readings(project_id: int, name: str) -> list[Reading]:
    """The ways to read a name as `<participant>-<pal id>`. Ids can hold a separator too."""
    endings = splits(name)
    pals = Pal.objects.filter(project_id=project_id, public_id__in=endings)
    return [Reading(endings[pal.public_id], pal) for pal in pals]


def _used_by_others(tag: MemoryTag, reading: Reading) -> bool:
    another_person = Q(end_user__isnull=False) & ~Q(end_user__digest=digest(reading.participant))
    return (
        tag.conversations.filter(~Q(pal=reading.pal) | another_person).exists()
        or tag.facts.filter(speaker__isnull=False)
        .exclude(speaker__digest=digest(reading.participant))
        .exists()
    )


def _undisputed(tag: MemoryTag, named: list[Reading]) -> list[Reading]:
    return [reading for reading in named if not _used_by_others(tag, reading)]


def participant_by_name(tag: MemoryTag) -> str | None:
    """Whose the rule makes a tag that has no owner on record."""
    sole = [] if tag.seen_shared else _undisputed(tag, readings(tag.project_id, tag.name))
    return sole[0].participant if len(sole) == 1 else None


def settle_owner(tag: MemoryTag, *, used_by: int | None = None) -> None:
    """Apply the rule to a tag that this transaction has locked, after any new use of it.

    `used_by` is the named person behind that use. A tag that was migrated whole stays its owner's
    until someone else uses it, whoever did before.
    """
    before = (tag.owner_id, tag.migrated_whole, tag.seen_shared)
    if tag.migrated_whole:
        if used_by not in (None, tag.owner_id):
            tag.owner_id, tag.migrated_whole, tag.seen_shared = None, False, True
    elif not tag.seen_shared:
        named = readings(tag.project_id, tag.name)
        sole = _undisputed(tag, named)
        tag.seen_shared = bool(named) and not sole
        owner = ensure_person(tag.project_id, sole[0].participant) if len(sole) == 1 else None
        tag.owner_id = owner
    if (tag.owner_id, tag.migrated_whole, tag.seen_shared) != before:
        _record(tag)


def _record(tag: MemoryTag) -> None:
    tag.save(update_fields=["owner", "migrated_whole", "seen_shared"])
    locks.note_change(tag)
    if tag.owner_id:
        unnamed = tag.conversations.filter(end_user=None).values_list("pk", flat=True)
        Party.objects.bulk_create(
            [Party(conversation_id=each, end_user_id=tag.owner_id) for each in unnamed],
            ignore_conflicts=True,
        )


def lock_likely_owners(project_id: int, names: Iterable[str], *also: str) -> None:
    """Lock whoever does or may own these tags, and the participants in `also`, before the tags."""
    names = list(names)
    named = [reading.participant for name in names for reading in readings(project_id, name)]
    people = EndUser.objects.filter(project_id=project_id, digest__in=map(digest, [*named, *also]))
    tags = MemoryTag.objects.filter(project_id=project_id, digest__in=map(digest, names))
    locks.lock_people(
        [*people.values_list("pk", flat=True), *tags.values_list("owner_id", flat=True)]
    )


def settle_tags_named_for(pal: Pal) -> None:
    """A tag can be older than the PAL in its name. Call in the transaction that creates the PAL."""
    endings = Q()
    for separator in SEPARATORS:
        endings |= Q(name__endswith=f"{separator}{pal.public_id}")
    tags = MemoryTag.objects.filter(endings, project_id=pal.project_id)
    for tag in list(tags.exclude(owner__erased_at__isnull=False).order_by("pk")):
        lock_likely_owners(pal.project_id, [tag.name])
        if current := locks.lock_bucket(tag):
            settle_owner(current)


def give_whole_tag(tag: MemoryTag, person_id: int) -> None:
    """Record that all of a tag was migrated to one person, so that it is erased with them."""
    with sql.atomic():
        current = locks.lock_people([person_id, tag.owner_id]) and locks.lock_bucket(tag)
        if not current:
            raise NotFound("Memory tag")
        tag.owner_id, tag.migrated_whole, tag.seen_shared = person_id, True, current.seen_shared
        _record(tag)
