"""Whose a legacy tag is.

A tag is owned when it is named `<participant>-<pal id>` (or with `_`) for a PAL of the project and
no other PAL or named person has used it, or when it was migrated whole. Any other is shared.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from django.db.models import Q

from memory import locks
from memory.models import MemoryTag, Party, TagMemory
from pals.legacy.people import People, lock_everyone
from pals.models import Conversation, Pal
from reliant.lib.ids import digest
from reliant.lib.rows import SortedRows, batches
from reliant.projects.people import ensure_and_lock_people, opted_out, opted_out_among

SEPARATORS = "-_"
_MAX_PAL_ID_CHARS = 64


class Use(NamedTuple):
    """Who uses a tag, and with which PAL's row id. Either may be unknown."""

    participant: str | None = None
    pal: int | None = None


class Reading(NamedTuple):
    """A name, read as `<participant>-<pal id>`."""

    participant: str
    pal: int

    def allows(self, use: Use) -> bool:
        return use.participant in (None, self.participant) and use.pal in (None, self.pal)


NOBODY = Use()


def splits(name: str) -> dict[str, str]:
    """Each ending of the name that could be a PAL's id, with the participant before it."""
    places = range(max(1, len(name) - _MAX_PAL_ID_CHARS - 1), len(name) - 1)
    return {name[at + 1 :]: name[:at] for at in places if name[at] in SEPARATORS}


def readings(project_id: int, names: Iterable[str]) -> dict[str, list[Reading]]:
    """A name can have several, since ids can hold a separator too."""
    endings = {name: splits(name) for name in names}
    named = Pal.objects.filter(project_id=project_id, public_id__in=set().union(*endings.values()))
    pals = dict(named.values_list("public_id", "pk"))
    return {
        name: [Reading(who, pals[ending]) for ending, who in its.items() if ending in pals]
        for name, its in endings.items()
    }


def talks(tag_ids: Collection[str]) -> Iterable[tuple[str, str | None, int]]:
    """Each tag, participant (if named) and PAL that have met in a conversation."""
    links = Conversation.tags.through.objects.filter(memorytag__in=tag_ids)
    met = ("memorytag", "conversation__thread__end_user__identifier", "conversation__pal")
    return links.values_list(*met).distinct()


def _uses(tag_ids: Collection[str]) -> dict[str, set[Use]]:
    spoken = TagMemory.objects.filter(bucket__in=tag_ids, speaker__isnull=False)
    speakers = spoken.values_list("bucket", "speaker__identifier").distinct()
    uses = defaultdict(set)
    for tag_id, participant, pal in talks(tag_ids):
        uses[tag_id].add(Use(participant, pal))
    for tag_id, speaker in speakers:
        uses[tag_id].add(Use(speaker))
    return uses


def _goes_by_name(tag: MemoryTag) -> bool:
    return not tag.seen_shared and not tag.migrated_whole


def _undisputed(
    tags: Iterable[MemoryTag], named: Mapping[str, list[Reading]]
) -> dict[MemoryTag, list[str]]:
    """For each tag whose name decides whose it is, those in the name whom no use rules out."""
    tags = [tag for tag in tags if _goes_by_name(tag) and named[tag.name]]
    used = _uses([tag.pk for tag in tags])
    return {
        tag: [each.participant for each in named[tag.name] if all(map(each.allows, used[tag.pk]))]
        for tag in tags
    }


def participants_by_name(project_id: int, tags: Iterable[MemoryTag]) -> dict[str, str]:
    """Whose the rule makes those of these tags that have no owner on record, by the tag's id."""
    tags = [tag for tag in tags if not tag.owner_id and _goes_by_name(tag)]
    undisputed = _undisputed(tags, readings(project_id, [tag.name for tag in tags]))
    return {tag.pk: people[0] for tag, people in undisputed.items() if len(people) == 1}


def named_in_unowned_tags(project_id: int) -> set[str]:
    """Everyone whose a tag may be by its name alone."""
    pals = set(Pal.objects.filter(project_id=project_id).values_list("public_id", flat=True))
    unowned = MemoryTag.objects.filter(project_id=project_id, owner=None, seen_shared=False)
    names = unowned.values_list("name", flat=True).iterator()
    return {who for name in names for ending, who in splits(name).items() if ending in pals}


def likely_owners(
    project_id: int, names: Collection[str], use: Use = NOBODY
) -> tuple[dict[str, str], set[int]]:
    """Whom to lock before these tags: who is about to own one, by its name, and who does."""
    existing = MemoryTag.objects.filter(project_id=project_id, digest__in=[*map(digest, names)])
    decided = dict(existing.exclude(owner=None, seen_shared=False).values_list("name", "owner"))
    expected = {}
    for name, its in readings(project_id, set(names).difference(decided)).items():
        if len(allowed := [each for each in its if each.allows(use)]) == 1:
            expected[name] = allowed[0].participant
    return expected, {owner for owner in decided.values() if owner}


def opted_out_owners(project_id: int, names: Collection[str]) -> dict[str, int]:
    """By name, the tags that are or would be those of someone who has opted out, and their row."""
    if not (names and opted_out().filter(project=project_id).exists()):
        return {}
    expected, _ = likely_owners(project_id, names)
    rows = opted_out_among(project_id, expected.values())
    found = {name: rows[who] for name, who in expected.items() if who in rows}
    named = MemoryTag.objects.filter(project_id=project_id, digest__in=map(digest, names))
    return found | dict(named.filter(owner__opted_out=True).values_list("name", "owner"))


def settle_owners(
    project_id: int, tags: Collection[MemoryTag], use: Use = NOBODY, user_id: int | None = None
) -> None:
    """Apply the rule to tags that this transaction has locked, once a new use is recorded.

    `user_id` is the row of that use's participant. A tag that was migrated whole stays its owner's
    until someone else uses it, whoever did before.
    """
    changed = [tag for tag in tags if tag.migrated_whole and user_id not in (None, tag.owner_id)]
    for tag in changed:
        tag.owner_id, tag.migrated_whole, tag.seen_shared = None, False, True
    by_name = list(filter(_goes_by_name, tags))
    named = readings(project_id, [tag.name for tag in by_name])

    def stays_owned(tag: MemoryTag) -> bool:
        """Its earlier uses were looked at then, so only the new one could change that."""
        return bool(tag.owner_id) and [each.allows(use) for each in named[tag.name]] == [True]

    undisputed = _undisputed([tag for tag in by_name if not stays_owned(tag)], named)
    sole = {tag: people[0] for tag, people in undisputed.items() if len(people) == 1}
    owners = ensure_and_lock_people(project_id, set(sole.values()))
    for tag, people in undisputed.items():
        settled = (owners[sole[tag]] if tag in sole else None, not people)
        if settled != (tag.owner_id, tag.seen_shared):
            tag.owner_id, tag.seen_shared = settled
            changed.append(tag)
    _record(changed)


def _record(tags: Collection[MemoryTag]) -> None:
    if not tags:
        return
    # They all exist, so this only updates, at a fraction of the cost of `bulk_update`.
    MemoryTag.objects.bulk_create(
        tags,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=["owner", "migrated_whole", "seen_shared"],
    )
    locks.note_changes(MemoryTag.objects.filter(pk__in=[tag.pk for tag in tags]))
    owners = {tag.pk: tag.owner_id for tag in tags if tag.owner_id}
    unnamed = Conversation.tags.through.objects.filter(
        memorytag__in=owners, conversation__thread__end_user=None
    )
    for batch in batches(unnamed.values_list("conversation", "memorytag")):
        parties = [Party(thread_id=its, end_user_id=owners[tag]) for its, tag in batch]
        Party.objects.bulk_create(parties, ignore_conflicts=True)


def settle_tags_named_for(pal: Pal) -> None:
    """A tag can be older than the PAL in its name. Call in the transaction that creates the PAL."""
    endings = Q()
    for separator in SEPARATORS:
        endings |= Q(name__endswith=f"{separator}{pal.public_id}")
    ours = MemoryTag.objects.filter(project_id=pal.project_id)

    def concerned(digests: SortedRows) -> Iterator[People]:
        for batch in batches(digests):
            tags = list(ours.filter(digest__in=[key for (key,) in batch]))
            named = readings(pal.project_id, [tag.name for tag in tags])
            sole = [people[0] for people in _undisputed(tags, named).values() if len(people) == 1]
            yield People(sole, [tag.owner_id for tag in tags if tag.owner_id])

    with SortedRows(1) as digests:
        digests.add(ours.filter(endings, owner__erased_at=None).values_list("digest").iterator())
        lock_everyone(pal.project_id, concerned(digests))
        for batch in batches(digests):
            tags = locks.lock_buckets(ours.filter(digest__in=[key for (key,) in batch]))
            settle_owners(pal.project_id, tags)


def give_whole_tags(owners: Mapping[MemoryTag, int]) -> None:
    """Record that all of each tag was migrated to one person, so that it is erased with them.

    Call it with the people and the tags locked.
    """
    for tag, person_id in owners.items():
        tag.owner_id, tag.migrated_whole = person_id, True
    _record(owners)
