"""What is known about tags and the stores they go to, read a batch at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from memory.models import MemoryStore, MemoryTag, Origin, PinnedMemory, TagMemory, TagSource
from memory.wording import fingerprint
from pals.legacy import ownership
from pals.models import MigratedMemory, Pal
from reliant.lib.ids import digest
from reliant.lib.rows import batches
from reliant.projects.models import EndUser

# A participant's tag and a PAL's row id. With no participant, it stands for that PAL's context.
Relationship = tuple[str, int]


@dataclass
class Survey:
    tag: MemoryTag
    # Oldest first, by row id.
    memories: dict[int, TagMemory] = field(default_factory=dict)
    # Where each memory has been copied already.
    copies: dict[int, set[Relationship]] = field(default_factory=dict)
    # Those of its copies that were made before it was corrected, with the wordings they may have.
    outdated: dict[int, dict[Relationship, list[str]]] = field(default_factory=dict)
    # The PALs that each named participant has used it with and, under "", that anyone has.
    pals_of: dict[str, set[int]] = field(default_factory=dict)
    owner: str = ""
    speakers: dict[int, str] = field(default_factory=dict)

    def person_of(self, memory: TagMemory) -> str:
        """Whose memory it is known to be, if anyone's."""
        return self.speakers.get(memory.pk) or self.owner

    def is_copied(self, memory: TagMemory, relationship: Relationship) -> bool:
        """In its present wording."""
        is_outdated = relationship in self.outdated.get(memory.pk, ())
        return relationship in self.copies.get(memory.pk, ()) and not is_outdated

    @property
    def current(self) -> list[TagMemory]:
        return [memory for memory in self.memories.values() if memory.retired_at is None]

    @property
    def people(self) -> set[str]:
        return {self.owner, *self.speakers.values(), *self.pals_of} - {""}

    @cached_property
    def copied_to_pals(self) -> set[int]:
        return {pal_id for places in self.copies.values() for _, pal_id in places}


def in_order(tag_ids: Collection[str]) -> QuerySet[TagMemory]:
    memories = TagMemory.objects.filter(bucket_id__in=tag_ids, speaker__erased_at=None)
    return memories.annotate(said_by=F("speaker__identifier")).order_by("said_at", "id")


def add_memories(surveys: Mapping[str, Survey], memories: Iterable[Any]) -> None:
    """Takes rows from `in_order`."""
    for memory in memories:
        survey = surveys[memory.bucket_id]
        survey.memories[memory.pk] = memory
        if memory.said_by:
            survey.speakers[memory.pk] = memory.said_by


def _add_copies(surveys: Mapping[str, Survey]) -> None:
    noted = MigratedMemory.objects.filter(
        memory__bucket_id__in=list(surveys), store__end_user__erased_at=None
    )
    # A correction moves a memory's date. So does saying it again, which leaves a source too.
    changed = Q(memory__said_at__gt=F("created_at"), memory__retired_at=None, pal__is_active=True)
    changed &= ~Q(memory__origin=Origin.LEARNED)
    columns = ("memory__bucket_id", "memory_id", "store__end_user__identifier", "pal_id")
    rows = noted.annotate(changed=changed).values_list(*columns, "pk", "changed")
    suspects = []
    for tag_id, memory_id, participant, pal_id, pk, is_suspect in rows:
        surveys[tag_id].copies.setdefault(memory_id, set()).add((participant or "", pal_id))
        if is_suspect:
            suspects.append(pk)

    said = TagSource.objects.filter(fact=OuterRef("memory"), said_at=OuterRef("memory__said_at"))
    for batch in batches(suspects):
        these = MigratedMemory.objects.filter(pk__in=batch)
        # A correction leaves the old wording as history that no conversation retired.
        history = TagMemory.objects.filter(replaced_by__in=these.values("memory"), retired_by=None)
        wordings = defaultdict(list)
        for memory_id, until, text in history.values_list("replaced_by", "retired_at", "text"):
            wordings[memory_id].append((until, text))
        found = these.annotate(said=Exists(said)).values_list(*columns, "created_at", "said")
        for tag_id, memory_id, participant, pal_id, copied_at, was_said in found:
            earlier = [text for until, text in sorted(wordings[memory_id]) if until > copied_at]
            if earlier or not was_said:
                outdated = surveys[tag_id].outdated.setdefault(memory_id, {})
                outdated[participant or "", pal_id] = earlier


def survey_tags(tags: Collection[MemoryTag], most: int | None = None) -> dict[str, Survey]:
    """With `most`, only that many of the oldest memories are read."""
    surveys = {tag.id: Survey(tag) for tag in tags}
    ids = list(surveys)
    owners = EndUser.objects.filter(id__in={tag.owner_id for tag in tags if tag.owner_id})
    identifiers = dict(owners.values_list("id", "identifier"))
    for tag in tags:
        surveys[tag.id].owner = identifiers.get(tag.owner_id or 0, "")

    add_memories(surveys, in_order(ids)[:most])
    _add_copies(surveys)

    for tag_id, named, pal_id in ownership.talks(ids):
        for who in ("", named or ""):
            surveys[tag_id].pals_of.setdefault(who, set()).add(pal_id)
    return surveys


class ActivePals(dict[str, Pal]):
    """A project's, by the id that the API shows."""

    def __init__(self, project_id: int) -> None:
        pals = Pal.objects.filter(project_id=project_id, is_active=True).only("public_id", "name")
        super().__init__({pal.public_id: pal for pal in pals})
        self.by_row_id = {pal.pk: pal for pal in self.values()}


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
