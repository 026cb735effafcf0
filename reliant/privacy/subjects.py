"""Who an id stands for: a person's row, legacy tags that are theirs by name alone, or both."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, QuerySet

from pals.models import Conversation, MemoryTag, Pal, Party, TagMemory
from reliant.lib.ids import digest
from reliant.projects.errors import NotFound
from reliant.projects.people import find_person

# Stands for the row of someone who has none: no row points to it.
NOBODY = 0


@dataclass(frozen=True)
class Subject:
    project_id: int
    person_id: int
    # Tags that are theirs by name, though no owner is recorded: made before their PAL, say.
    named_tags: tuple[str, ...] = ()

    def tag_ids(self) -> list[str]:
        owned = MemoryTag.objects.filter(owner=self.person_id).values_list("pk", flat=True)
        return [*owned, *self.named_tags]

    def conversation_ids(self) -> QuerySet[Conversation, dict[str, str]]:
        theirs = Party.objects.filter(end_user=self.person_id).values("conversation_id")
        if not self.named_tags:
            return theirs  # type: ignore[return-value]
        in_tags = Conversation.tags.through.objects.filter(memorytag__in=self.named_tags)
        return theirs.union(in_tags.values("conversation_id"))  # type: ignore[return-value]


def pal_suffixes(project_id: int) -> dict[str, int]:
    """How the name of one participant's tag ends, for each PAL."""
    pals = Pal.objects.filter(project_id=project_id).values_list("public_id", "pk")
    return {f"{joint}{public_id}": pk for public_id, pk in pals for joint in "-_"}


def _theirs_by_name(project_id: int, identifier: str, person_id: int) -> Iterable[str]:
    pals = {digest(identifier + end): pal for end, pal in pal_suffixes(project_id).items()}
    others_spoke = TagMemory.objects.filter(bucket=OuterRef("pk"), speaker__isnull=False).exclude(
        speaker=person_id
    )
    for tag in MemoryTag.objects.filter(
        ~Exists(others_spoke), project_id=project_id, digest__in=pals, owner=None, seen_shared=False
    ):
        used = tag.conversations.all()
        by_others = used.filter(end_user__isnull=False).exclude(end_user=person_id)
        if not (used.exclude(pal=pals[tag.digest]) | by_others).exists():
            yield tag.pk


def find_subject(project_id: int, identifier: str) -> Subject:
    person = find_person(project_id, identifier)
    person_id = person.pk if person else NOBODY
    named_tags = tuple(_theirs_by_name(project_id, identifier, person_id))
    if person is None and not named_tags:
        raise NotFound("Person")
    return Subject(project_id, person_id, named_tags)
