"""What may be about a person but cannot be shown to be theirs alone. The operator must look."""

import re
from collections.abc import Iterable
from typing import TypedDict

from django.db.models import Count

from memory.models import MemoryTag, TagMemory, TagSource
from pals.models import Conversation, MigratedMemory, Pal
from reliant.lib.rows import batches
from reliant.privacy.holdings import rows_of
from reliant.privacy.subjects import Subject

# How many tags are listed merely for having the id in their name.
MAX_NAMESAKES = 100

ADVICE = {
    "shared_tag": "A shared tag that they used. These memories in it name no speaker.",
    "tag_name": "A shared tag with their id in its name. It stays until you delete it.",
    "conversation": (
        "It names nobody, and used both their tag and someone else's. It stays until you delete it."
    ),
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
    links = Conversation.tags.through.objects.values_list("memorytag", flat=True).distinct()
    spoken_in = TagMemory.objects.filter(speaker=subject.person_id)
    migrated = MigratedMemory.objects.filter(store__end_user=subject.person_id)
    tags = {
        *namesakes,
        *links.filter(conversation__in=subject.conversation_ids()),
        *links.filter(conversation__in=subject.disputed, memorytag__owner=None),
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


def _disputed(subject: Subject) -> Iterable[Leftover]:
    """Each with the number of memories that it left outside their own tags."""
    sources = TagSource.objects.filter(thread__in=subject.disputed)
    elsewhere = sources.exclude(fact__bucket__in=subject.tag_ids()).values_list("thread")
    counts = dict(elsewhere.annotate(Count("fact", distinct=True)))
    for conversation in sorted(subject.disputed):
        yield {"kind": "conversation", "id": conversation, "memories": counts.get(conversation, 0)}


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
    return [*_in_tags(subject, identifier), *_disputed(subject), *_migrated_elsewhere(subject)]


def in_shared_tags(project_id: int, tag_ids: Iterable[str]) -> Iterable[Leftover]:
    """Those of these tags that are here, and hold memories with no speaker."""
    for batch in batches(sorted(tag_ids)):
        staying = TagMemory.objects.filter(bucket__in=batch, bucket__project=project_id)
        counts = staying.filter(speaker=None).values_list("bucket").annotate(Count("pk"))
        for tag, count in counts:
            yield {"kind": "shared_tag", "id": tag, "memories": count}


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
