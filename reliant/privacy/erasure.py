"""Erasing a person.

One short transaction marks their row, frees their id and opens the receipt. Every writer locks
that row first, so from then on nothing is added. The rest is deleted in batches, the row last. The
receipt is completed only after that, so whoever finds it open can carry on from what is left.
"""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from django.db.models import F
from django.utils import timezone

from pals.models import Conversation, MemoryTag, Party
from reliant.lib import sql
from reliant.privacy import sqlite_files
from reliant.privacy.batches import write_in_turns
from reliant.privacy.holdings import HOLDINGS, URGENT, all_counts, outdate, rows_of
from reliant.privacy.models import Action, Receipt
from reliant.privacy.receipts import Actor, open_receipt
from reliant.privacy.subjects import Subject, find_subject
from reliant.privacy.unattributed import find_leftovers
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person, lock_person

# How long a request waits for an erasure before leaving the rest to the background.
PATIENCE_SECONDS = 20.0


def erase_person(
    project_id: int, identifier: str, actor: Actor, *, patience: float = PATIENCE_SECONDS
) -> Receipt:
    """Raises NotFound. The receipt's `status` says whether the background has more to do.

    Call it outside any transaction, since it commits as it goes.
    """
    return finish_erasure(begin_erasure(project_id, identifier, actor), patience=patience)


def begin_erasure(project_id: int, identifier: str, actor: Actor) -> Receipt:
    """Make a person unreachable at once, and owe the deleting to the background."""
    # Read before the lock is taken, because it searches the names of all tags.
    subject = find_subject(project_id, identifier)
    leftovers = find_leftovers(subject, identifier)
    with sql.atomic():
        person_id = _lock(subject, identifier)
        subject = find_subject(project_id, identifier)
        _lock_tags(subject)
        _adopt_named_tags(subject)
        # A tag's name holds the id too, and must be free for whoever brings that id next.
        MemoryTag.objects.filter(owner=person_id).update(name="", digest=F("id"))
        now = timezone.now()
        EndUser.objects.filter(pk=person_id).update(identifier="", digest=None, erased_at=now)
        counts: Counter[str] = Counter()
        for holding in URGENT:
            for name, count in islice(holding.removals(subject), 1):
                counts[str(name)] += count
        return open_receipt(
            project_id,
            identifier,
            Action.ERASE,
            actor,
            created_at=now,
            counts=all_counts(counts),
            unattributed=leftovers,
            erasing_id=person_id,
        )


def _lock(subject: Subject, identifier: str) -> int:
    """Their locked row. Of two erasures at once, the second finds nobody."""
    person_id = subject.person_id or ensure_person(subject.project_id, identifier)
    if not lock_person(person_id):
        raise NotFound("Person")
    return person_id


def _lock_tags(subject: Subject) -> None:
    """All at once, so that they are locked in order."""
    shared = [
        tag
        for memories in rows_of("shared_tag_memories", subject)
        for tag in memories.values_list("bucket", flat=True).distinct()
    ]
    outdate(MemoryTag.objects.filter(pk__in=[*subject.tag_ids(), *shared]))


def _adopt_named_tags(subject: Subject) -> None:
    """Hang them from the row like everything else, since their names are about to go."""
    MemoryTag.objects.filter(pk__in=subject.named_tags).update(owner=subject.person_id)
    used_in = Conversation.objects.filter(tags__in=subject.named_tags).values_list("pk", flat=True)
    Party.objects.bulk_create(
        [Party(conversation_id=pk, end_user_id=subject.person_id) for pk in used_in],
        ignore_conflicts=True,
    )


def finish_erasure(receipt: Receipt, *, patience: float) -> Receipt:
    """Carry an erasure on for up to `patience` seconds. Any number of callers may do so at once."""
    stored = Receipt.objects.filter(pk=receipt.pk)
    deadline = time.monotonic() + patience
    deleted = receipt.erasing_id is None or _delete_all(receipt, receipt.erasing_id, deadline)
    if deleted and sqlite_files.checkpoint():
        with sql.atomic():
            stored.filter(completed_at=None).update(completed_at=timezone.now())
    return stored.get()


def _removals(subject: Subject) -> Iterator[tuple[str | None, int]]:
    for holding in HOLDINGS:
        yield from holding.removals(subject)


def _delete_all(receipt: Receipt, person_id: int, deadline: float) -> bool:
    stored = Receipt.objects.filter(pk=receipt.pk)
    removals = _removals(Subject(receipt.project_id, person_id))

    def step() -> bool:
        # The lock gives callers turns, and what a step deleted is counted in its own transaction.
        counts = stored.select_for_update().values_list("counts", flat=True).get()
        if (removed := next(removals, None)) is None:
            stored.filter(erasing=person_id).update(erasing=None, vacuum_owed=not sql.POSTGRESQL)
            EndUser.objects.filter(pk=person_id).delete()
            return False
        name, count = removed
        if name:
            stored.update(counts={**counts, name: counts.get(name, 0) + count})
        return True

    with sqlite_files.scattered_writes():
        return write_in_turns(step, deadline)
