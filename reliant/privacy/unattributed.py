"""What may be about a person but cannot be shown to be theirs alone. The operator must look."""

import re
from collections.abc import Iterable
from typing import TypedDict

from django.db.models import Count

from pals.models import Conversation, MemoryTag, MigratedMemory, Pal, TagMemory
from reliant.privacy.holdings import rows_of
from reliant.privacy.subjects import Subject

# How many tags are listed merely for having the id in their name.
MAX_NAMESAKES = 100

ADVICE = {
    "shared_tag": "A shared tag that they used. These memories in it name no speaker.",
    "tag_name": "A shared tag with their id in its name. It stays until you delete it.",
    "pal_context": "Memories of theirs were migrated into this PAL's context.",
    "store": "Memories of theirs were migrated into this store, which is someone else's.",
}


class Leftover(TypedDict):
    """Kept on the receipt, so it holds our own id of the thing and never a tag's name."""

    kind: str
    id: str
    memories: int


class NamedLeftover(Leftover):
    name: str | None
    advice: str


def _namesakes(subject: Subject, identifier: str) -> list[str]:
    whole_word = re.compile(rf"(?<![^\W_]){re.escape(identifier)}(?![^\W_])")
    tags = MemoryTag.objects.filter(
        project_id=subject.project_id, owner=None, name__contains=identifier
    )
    found: list[str] = []
    for pk, name in tags.values_list("pk", "name").iterator():
        if pk not in subject.named_tags and whole_word.search(name):
            found.append(pk)
            if len(found) == MAX_NAMESAKES:
                break
    return found


def _in_tags(subject: Subject, identifier: str) -> Iterable[Leftover]:
    namesakes = _namesakes(subject, identifier)
    used = Conversation.tags.through.objects.filter(conversation__in=subject.conversation_ids())
    spoken_in = TagMemory.objects.filter(speaker=subject.person_id)
    migrated = MigratedMemory.objects.filter(store__end_user=subject.person_id)
    tags = {
        *namesakes,
        *used.values_list("memorytag", flat=True).distinct(),
        *spoken_in.values_list("bucket", flat=True).distinct(),
        *migrated.values_list("memory__bucket", flat=True).distinct(),
    } - set(subject.tag_ids())
    staying = TagMemory.objects.filter(bucket__in=tags, speaker=None)
    for erased in rows_of("shared_tag_memories", subject):
        staying = staying.exclude(pk__in=erased.values("pk"))
    counts = dict(staying.values_list("bucket").annotate(Count("pk")))
    for tag in sorted({*namesakes, *counts}):
        kind = "tag_name" if tag in namesakes else "shared_tag"
        yield {"kind": kind, "id": tag, "memories": counts.get(tag, 0)}


def _migrated_elsewhere(subject: Subject) -> Iterable[Leftover]:
    copies: dict[tuple[str, str], int] = {}
    own_tags = TagMemory.objects.filter(bucket__in=subject.tag_ids())
    for memories in (own_tags, *rows_of("shared_tag_memories", subject)):
        migrated = MigratedMemory.objects.filter(memory__in=memories)
        elsewhere = migrated.exclude(store__end_user=subject.person_id)
        for store, pal, count in elsewhere.values_list("store", "pal__public_id").annotate(
            Count("pk")
        ):
            place = ("store", store) if store else ("pal_context", pal)
            copies[place] = copies.get(place, 0) + count
    for (kind, place_id), count in sorted(copies.items()):
        yield {"kind": kind, "id": place_id, "memories": count}


def find_leftovers(subject: Subject, identifier: str) -> list[Leftover]:
    return [*_in_tags(subject, identifier), *_migrated_elsewhere(subject)]


def named(project_id: int, leftovers: list[Leftover]) -> list[NamedLeftover]:
    """For showing: with the present name of each tag and PAL, or None, and what it is."""
    ids = [leftover["id"] for leftover in leftovers]
    tags = MemoryTag.objects.filter(project_id=project_id, pk__in=ids)
    pals = Pal.objects.filter(project_id=project_id, public_id__in=ids)
    names = {**dict(tags.values_list("pk", "name")), **dict(pals.values_list("public_id", "name"))}
    return [
        {**leftover, "name": names.get(leftover["id"]), "advice": ADVICE[leftover["kind"]]}
        for leftover in leftovers
    ]
