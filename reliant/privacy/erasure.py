"""Erasing a person.

One short transaction marks their row, frees their id and opens the receipt. Every writer locks
that row first, so from then on nothing is added. The rest is deleted in batches, the row last. The
receipt is completed only after that and, on SQLite, after the file is rebuilt. So whoever finds it
open can carry on from what is left.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from django.db.models import F
from django.utils import timezone

from memory.models import MemoryTag
from reliant.lib import sql
from reliant.privacy import sqlite_files
from reliant.privacy.batches import write_in_turns
from reliant.privacy.consent import keep_memory_off, set_consent
from reliant.privacy.holdings import HOLDINGS, URGENT, all_counts, outdate, rows_of
from reliant.privacy.models import Action, Receipt
from reliant.privacy.receipts import Actor, open_receipt
from reliant.privacy.subjects import Subject, find_subject
from reliant.privacy.ties import (
    NO_TIES,
    Ties,
    give_conversations,
    leave_disputed_to_nobody,
    merged,
    still_here,
    ties_of,
)
from reliant.privacy.unattributed import find_leftovers
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person, lock_people

# How long a request waits for an erasure before leaving the rest to the background.
PATIENCE_SECONDS = 20.0


def erase_person(
    project_id: int,
    identifier: str,
    actor: Actor,
    *,
    opt_out: bool = False,
    patience: float = PATIENCE_SECONDS,
) -> Receipt:
    """Raises NotFound. The receipt's `status` says whether the background has more to do.

    Call it outside any transaction, since it commits as it goes.
    """
    receipt = begin_erasure(project_id, identifier, actor, opt_out=opt_out)
    return finish_erasure(receipt, patience=patience)


def begin_erasure(
    project_id: int, identifier: str, actor: Actor, also: Ties = NO_TIES, *, opt_out: bool = False
) -> Receipt:
    """Make a person unreachable at once, and owe the deleting to the background."""
    # Read before the lock is taken, because it searches the names of all tags.
    subject = find_subject(project_id, identifier)
    leftovers = [
        each for each in find_leftovers(subject, identifier) if each["id"] not in also.tags
    ]
    with sql.atomic():
        _lock(subject, identifier)
        subject = find_subject(project_id, identifier)
        if opt_out:
            set_consent(project_id, identifier, False, actor)
        fields = _mark(subject, also)
        return open_receipt(
            project_id, identifier, Action.ERASE, actor, unattributed=leftovers, **fields
        )


def begin_erasure_of_ties(project_id: int, subject_hash: str, actor: Actor, ties: Ties) -> Receipt:
    """For a backup that has a person's tags or conversations, and not yet the person."""
    with sql.atomic():
        nameless = EndUser.objects.create(project_id=project_id)
        return Receipt.objects.create(
            project_id=project_id,
            action=Action.ERASE,
            subject_hash=subject_hash,
            actor_kind=actor.kind,
            actor=actor.name,
            **_mark(Subject(project_id, nameless.pk), ties),
        )


def _mark(subject: Subject, also: Ties) -> dict[str, Any]:
    """Hang all that is theirs from their locked row, and mark it. Returns the receipt's fields."""
    person_id, ties = subject.person_id, merged([ties_of(subject), also])
    here = still_here(subject.project_id, ties)
    leave_disputed_to_nobody(subject)
    give_conversations(person_id, here.conversations)
    subject = Subject(subject.project_id, person_id)
    _lock_tags(subject, here.tags)
    # A tag's name holds the id too, and must be free for whoever brings that id next.
    MemoryTag.objects.filter(pk__in=here.tags).update(owner=person_id, name="", digest=F("id"))
    now = timezone.now()
    their_row = EndUser.objects.filter(pk=person_id)
    its_digest, opted_out = their_row.values_list("digest", "opted_out").get()
    their_row.update(identifier="", digest=None, erased_at=now)
    if its_digest and opted_out:
        keep_memory_off(subject.project_id, its_digest)
    counts: Counter[str] = Counter()
    for holding in URGENT:
        for name, count in islice(holding.removals(subject), 1):
            counts[str(name)] += count
    return {
        "created_at": now,
        "counts": all_counts(counts),
        "ties": ties._asdict(),
        "erasing_id": person_id,
    }


def _lock(subject: Subject, identifier: str) -> None:
    """Lock their row. Of two erasures at once, the second finds nobody."""
    if not lock_people([subject.person_id or ensure_person(subject.project_id, identifier)]):
        raise NotFound("Person")


def _lock_tags(subject: Subject, own: Collection[str]) -> None:
    """All at once, so that they are locked in order."""
    shared = [
        tag
        for memories in rows_of("shared_tag_memories", subject)
        for tag in memories.values_list("bucket", flat=True).distinct()
    ]
    outdate(MemoryTag.objects.filter(pk__in=[*own, *shared]))


def finish_erasure(receipt: Receipt, *, patience: float) -> Receipt:
    return finish_erasures([receipt], patience=patience)[0]


def finish_erasures(receipts: Sequence[Receipt], *, patience: float) -> list[Receipt]:
    """Carry erasures on for up to `patience` seconds. Any number of callers may do so at once.

    On SQLite they share one rebuilding of the file, which is left to the background if it is slow.
    """
    deadline = time.monotonic() + patience
    deleted = False
    for receipt in receipts:
        if receipt.erasing_id is None or _delete_all(receipt, receipt.erasing_id, deadline):
            deleted = True
            done = Receipt.objects.filter(pk=receipt.pk, vacuum_owed=False, completed_at=None)
            with sql.atomic():
                done.update(completed_at=timezone.now())
        if time.monotonic() >= deadline:
            break
    if deleted:
        sqlite_files.clear_what_is_quick()
    return [Receipt.objects.get(pk=receipt.pk) for receipt in receipts]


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
