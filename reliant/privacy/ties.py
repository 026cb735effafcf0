"""What was not a person's from the day it was made, and so may not be theirs in a backup.

A legacy tag becomes someone's when it is migrated, or when the PAL in its name is created, and the
conversations on it that name nobody follow. An erasure's receipt keeps their ids for a replay.
"""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from memory.models import ConversationThread, MemoryTag, Party
from pals.models import Conversation
from reliant.idempotency.models import IdempotencyKey
from reliant.lib.rows import batches, locked
from reliant.privacy.subjects import Subject
from reliant.projects.models import DeletedTag
from reliant.webhooks.models import Delivery


class Ties(NamedTuple):
    tags: Collection[str] = ()
    conversations: Collection[str] = ()
    # Deleted since, after a part of each was migrated to them. A replay can only list these.
    shared_tags: Collection[str] = ()


NO_TIES = Ties()


def merged(several: Iterable[Ties]) -> Ties:
    return Ties(*(sorted(set().union(*ids)) for ids in zip(*several, strict=True)))


def ties_of(subject: Subject) -> Ties:
    deleted = DeletedTag.objects.filter(end_user=subject.person_id).values_list("tag_id", flat=True)
    theirs = ConversationThread.objects.filter(pk__in=subject.conversation_ids())
    return Ties(
        [*subject.tag_ids(), *deleted.filter(was_theirs=True)],
        [pk for pk, named in theirs.values_list("pk", "end_user") if named is None],
        list(deleted.filter(was_theirs=False)),
    )


def still_here(project_id: int, ties: Ties) -> Ties:
    """The tags and conversations among them that this project has."""

    def found(model: Any, ids: Iterable[str]) -> list[str]:
        rows = model.objects.values_list("pk", "project")
        both = (row for batch in batches(ids) for row in rows.filter(pk__in=batch))
        return [pk for pk, project in both if project == project_id]

    return Ties(found(MemoryTag, ties.tags), found(Conversation, ties.conversations))


def give_conversations(person_id: int, conversation_ids: Iterable[str]) -> None:
    Party.objects.bulk_create(
        [Party(thread_id=pk, end_user_id=person_id) for pk in conversation_ids],
        ignore_conflicts=True,
    )


def leave_disputed_to_nobody(subject: Subject) -> None:
    """Untie everyone from them, or whoever is left would seem to be the one who spoke."""
    disputed = locked(ConversationThread.objects.filter(pk__in=subject.disputed))
    for batch in batches(list(disputed.values_list("pk", flat=True))):
        Delivery.objects.filter(conversation_id__in=batch).update(end_user=None)
        IdempotencyKey.objects.filter(conversation_id__in=batch).update(end_user=None)
        Party.objects.filter(thread__in=batch).delete()
