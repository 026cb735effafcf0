"""Who an id stands for: a person's row, legacy tags that are theirs by name alone, or both."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Exists, OuterRef, Q, QuerySet

from pals.batching import batches
from pals.legacy.ownership import SEPARATORS, participant_by_name
from pals.models import Conversation, MemoryTag, Pal, Party
from reliant.lib.ids import digest
from reliant.projects.errors import NotFound
from reliant.projects.people import find_person

# Stands for the row of someone who has none: no row points to it.
NOBODY = 0


@dataclass(frozen=True)
class Subject:
    project_id: int
    person_id: int
    # Tags that are theirs by name, though no owner is recorded.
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

    def took_part(self) -> Q:
        """For rows with a `conversation`. Unlike the ids, it is quick for a few rows among many."""
        here = {"conversation": OuterRef("conversation")}
        in_tags = Conversation.tags.through.objects.filter(memorytag__in=self.named_tags, **here)
        return Q(Exists(Party.objects.filter(end_user=self.person_id, **here))) | Q(Exists(in_tags))


def _theirs_by_name(project_id: int, identifier: str) -> Iterable[str]:
    pal_ids = Pal.objects.filter(project_id=project_id).values_list("public_id", flat=True)
    names = [f"{identifier}{joint}{pal_id}" for pal_id in pal_ids for joint in SEPARATORS]
    ours = MemoryTag.objects.filter(project_id=project_id)
    tags = [tag for batch in batches(map(digest, names)) for tag in ours.filter(digest__in=batch)]
    return [tag.pk for tag in tags if not tag.owner_id and participant_by_name(tag) == identifier]


def find_subject(project_id: int, identifier: str) -> Subject:
    person = find_person(project_id, identifier)
    person_id = person.pk if person else NOBODY
    named_tags = tuple(_theirs_by_name(project_id, identifier))
    if person is None and not named_tags:
        raise NotFound("Person")
    return Subject(project_id, person_id, named_tags)
