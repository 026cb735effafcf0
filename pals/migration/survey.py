"""What is known about tags and the stores they go to, read a batch at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from django.db.models import F

from pals.models import MemoryStore, MemoryTag, MigratedMemory, Pal, PinnedMemory, TagMemory
from pals.wording import fingerprint
from reliant.lib.ids import digest
from reliant.projects.models import EndUser

BATCH = 250

_Item = TypeVar("_Item")

# A participant's tag and a PAL's row id. With no participant, it stands for that PAL's context.
Relationship = tuple[str, int]


def batches(items: Iterable[_Item], size: int = BATCH) -> Iterator[list[_Item]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


@dataclass
class Survey:
    tag: MemoryTag
    # Oldest first, by row id.
    memories: dict[int, TagMemory] = field(default_factory=dict)
    # Where each memory has been copied already.
    copies: dict[int, dict[Relationship, MigratedMemory]] = field(default_factory=dict)
    # Who has used it: each conversation's participant ("" if unnamed) and PAL.
    users: set[Relationship] = field(default_factory=set)
    owner: str = ""
    speakers: dict[int, str] = field(default_factory=dict)

    def person_of(self, memory: TagMemory) -> str:
        """Whose memory it is known to be, if anyone's."""
        return self.owner or self.speakers.get(memory.pk, "")

    def is_copied(self, memory: TagMemory, relationship: Relationship) -> bool:
        return relationship in self.copies.get(memory.pk, ())

    @property
    def current(self) -> list[TagMemory]:
        return [memory for memory in self.memories.values() if memory.retired_at is None]

    @property
    def people(self) -> set[str]:
        return {self.owner, *self.speakers.values(), *(who for who, _ in self.users)} - {""}


def survey_tags(tags: Collection[MemoryTag]) -> dict[str, Survey]:
    surveys = {tag.id: Survey(tag) for tag in tags}
    ids = list(surveys)
    owners = EndUser.objects.filter(id__in={tag.owner_id for tag in tags if tag.owner_id})
    identifiers = dict(owners.values_list("id", "identifier"))
    for tag in tags:
        surveys[tag.id].owner = identifiers.get(tag.owner_id or 0, "")

    memories = TagMemory.objects.filter(bucket_id__in=ids, speaker__erased_at=None)
    for memory in memories.order_by("said_at", "id"):
        surveys[memory.bucket_id].memories[memory.pk] = memory
    spoken = memories.exclude(speaker=None).values_list("bucket_id", "id", "speaker__identifier")
    for tag_id, memory_id, speaker in spoken:
        surveys[tag_id].speakers[memory_id] = speaker

    copies = MigratedMemory.objects.filter(memory__bucket_id__in=ids).annotate(
        tag_id=F("memory__bucket_id"), participant=F("store__end_user__identifier")
    )
    for copy in copies.filter(store__end_user__erased_at=None):
        places = surveys[copy.tag_id].copies.setdefault(copy.memory_id, {})
        places[copy.participant or "", copy.pal_id] = copy

    used = MemoryTag.objects.filter(id__in=ids, conversations__isnull=False).values_list(
        "id", "conversations__end_user__identifier", "conversations__pal_id"
    )
    for tag_id, participant, pal_id in used.distinct():
        surveys[tag_id].users.add((participant or "", pal_id))
    return surveys


def active_pals(project_id: int) -> dict[str, Pal]:
    pals = Pal.objects.filter(project_id=project_id, is_active=True).only("public_id", "name")
    return {pal.public_id: pal for pal in pals}


def find_stores(project_id: int, wanted: set[Relationship]) -> dict[Relationship, MemoryStore]:
    found: dict[Relationship, MemoryStore] = {}
    for batch in batches({who for who, _ in wanted}):
        stores = MemoryStore.objects.filter(
            end_user__project_id=project_id, end_user__digest__in=[digest(who) for who in batch]
        )
        for store in stores.annotate(participant=F("end_user__identifier")):
            if (relationship := (store.participant, store.pal_id)) in wanted:
                found[relationship] = store
    return found


def pinned_wordings(stores: dict[Relationship, MemoryStore]) -> dict[Relationship, list[str]]:
    """The fingerprint of each pin that the stores have."""
    relationships = {store.id: relationship for relationship, store in stores.items()}
    pins = defaultdict(list)
    for batch in batches(relationships):
        rows = PinnedMemory.objects.filter(store_id__in=batch).values_list("store_id", "text")
        for store_id, text in rows:
            pins[relationships[store_id]].append(fingerprint(text))
    return pins
