"""Who an id stands for: a person's row, legacy tags that are theirs by name alone, or both."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db.models import BigIntegerField, Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from memory.models import ConversationThread, MemoryTag, Party
from pals.legacy.ownership import SEPARATORS, named_in_unowned_tags, participants_by_name
from pals.models import Conversation, Pal
from reliant.lib.ids import digest
from reliant.lib.rows import batches
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import find_person

# Stands for the row of someone who has none: no row points to it.
NOBODY = 0

_LINKS = Conversation.tags.through.objects


@dataclass(frozen=True)
class Subject:
    project_id: int
    person_id: int
    # Tags that are theirs by name, though no owner is recorded.
    named_tags: tuple[str, ...] = ()
    # Ids of conversations that may as well be someone else's, and so are not counted as theirs.
    disputed: Iterable[str] = ()
    # Further people's rows, where several are counted together.
    others: tuple[int, ...] = ()

    @property
    def people(self) -> tuple[int, ...]:
        return self.person_id, *self.others

    def tag_ids(self) -> list[str]:
        owned = MemoryTag.objects.filter(owner__in=self.people).values_list("pk", flat=True)
        return [*owned, *self.named_tags]

    def conversation_ids(self) -> QuerySet[Any, Any]:
        theirs = Party.objects.filter(end_user__in=self.people).exclude(thread__in=self.disputed)
        if not self.named_tags:
            return theirs.values_list("thread_id", flat=True)
        in_tags = _LINKS.filter(memorytag__in=self.named_tags).exclude(
            conversation__in=self.disputed
        )
        return theirs.values_list("thread_id", flat=True).union(in_tags.values("conversation_id"))

    def took_part(self) -> Q:
        """For rows with a `thread`. Unlike the ids, it is quick for a few rows among many."""
        here = OuterRef("thread")
        in_tags = Exists(_LINKS.filter(memorytag__in=self.named_tags, conversation=here))
        is_party = Exists(Party.objects.filter(end_user__in=self.people, thread=here))
        is_named = Q(thread__end_user=self.person_id)
        return (is_named | Q(is_party) | Q(in_tags)) & ~Q(thread__in=self.disputed)


def _disputed(subject: Subject) -> Iterable[str]:
    """Conversations that name nobody, and used a tag of theirs and another person's own tag."""
    people = subject.people
    on_own_tags = _LINKS.filter(memorytag__in=subject.tag_ids()).values("conversation_id")
    met = Party.objects.filter(end_user__in=people).values("thread_id").union(on_own_tags)
    used = MemoryTag.objects.filter(pk__in=_LINKS.filter(conversation__in=met).values("memorytag"))
    rivals = list(participants_by_name(subject.project_id, used.exclude(pk__in=subject.named_tags)))
    parties = Party.objects.filter(thread=OuterRef("pk"))
    same_thread = Party.objects.filter(thread=OuterRef("thread"))
    links = _LINKS.filter(conversation=OuterRef("pk"))
    found = ConversationThread.objects.filter(
        Exists(parties.exclude(end_user__in=people))
        | Exists(parties.filter(Exists(same_thread.exclude(end_user=OuterRef("end_user")))))
        | Exists(links.filter(memorytag__in=rivals))
        # The other person's erasure has left it to nobody.
        | (Exists(links.filter(memorytag__owner__in=people)) & ~Exists(parties)),
        pk__in=met,
    )
    # Not `end_user=None`, for which SQLite would read everyone's unnamed conversations.
    unnamed = found.alias(named=Coalesce("end_user", NOBODY, output_field=BigIntegerField()))
    ids = unnamed.filter(named=NOBODY).values_list("pk", flat=True)
    # There are seldom any, and an empty tuple adds nothing to a query.
    return ids if ids.exists() else ()


def _theirs_by_name(project_id: int, identifier: str) -> Iterable[str]:
    pal_ids = Pal.objects.filter(project_id=project_id).values_list("public_id", flat=True)
    names = [f"{identifier}{joint}{pal_id}" for pal_id in pal_ids for joint in SEPARATORS]
    ours = MemoryTag.objects.filter(project_id=project_id)
    tags = [tag for batch in batches(map(digest, names)) for tag in ours.filter(digest__in=batch)]
    return [pk for pk, who in participants_by_name(project_id, tags).items() if who == identifier]


def _only_keeps_an_opt_out(person: EndUser) -> bool:
    return not (person.identifier or person.parties.exists() or person.key_bindings.exists())


def find_subject(project_id: int, identifier: str) -> Subject:
    person = find_person(project_id, identifier)
    person_id = person.pk if person else NOBODY
    named_tags = tuple(_theirs_by_name(project_id, identifier))
    if (person is None or _only_keeps_an_opt_out(person)) and not named_tags:
        raise NotFound("Person")
    subject = Subject(project_id, person_id, named_tags)
    return replace(subject, disputed=_disputed(subject))


def together(project_id: int, people: Mapping[str, int]) -> Iterator[Subject]:
    """For counting many people, given their rows by id: as few subjects as cover them all."""
    # Such tags are rare, and whether one is disputed depends on whom it is asked for.
    apart = named_in_unowned_tags(project_id).intersection(people)
    for identifier in apart:
        # Someone else has erased them in the meantime.
        with suppress(NotFound):
            yield find_subject(project_id, identifier)
    if rest := [pk for identifier, pk in people.items() if identifier not in apart]:
        subject = Subject(project_id, rest[0], others=tuple(rest[1:]))
        yield replace(subject, disputed=_disputed(subject))
