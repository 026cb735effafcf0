"""Everything that can be a person's, in the order it is erased. Dry runs count the same queries.

A new table belongs here and in the export, or is declared impersonal: see test_registry.py.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, F, OuterRef, QuerySet

from memory import deleted_text, locks, search
from memory.models import (
    ConversationThread,
    ImportMark,
    MemoryStore,
    MemoryTag,
    PinnedMemory,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
    Turn,
)
from memory.models.threads import PLAIN_THREADS
from memory.threads import count_messages
from pals.models import Conversation
from reliant.idempotency import replies
from reliant.idempotency.models import IdempotencyKey
from reliant.lib.rows import locked
from reliant.privacy.batches import ROWS
from reliant.privacy.subjects import Subject
from reliant.projects.models import ApiKey, DeletedTag
from reliant.webhooks.models import Delivery
from schemas.metrics import rollups
from schemas.models import CallKind, Execution

# The keys of a dry run's and a receipt's `counts`, and what to call them.
LABELS = {
    "threads": "Threads",
    "turns": "Turns",
    "executions": "Executions",
    "conversations": "PAL conversations",
    "messages": "Messages",
    "stores": "Memory Stores",
    "pins": "Pinned memories",
    "facts": "Learned facts",
    "tags": "Their own legacy tags",
    "tag_memories": "Memories in those tags",
    "shared_tag_memories": "Their memories in shared tags",
    "callbacks": "Callbacks",
    "stored_replies": "Stored replies",
}

Rows = QuerySet[Any]


def all_counts(counts: dict[str, int]) -> dict[str, int]:
    return {name: counts.get(name, 0) for name in LABELS}


def _delete(rows: Rows) -> int:
    # Django loads the rows that others may point to.
    return rows.only("pk").delete()[0]


@dataclass(frozen=True)
class Holding:
    # A key of LABELS. None for rows that only belong to others that are counted.
    name: str | None
    # Given the Subject or, for a part, the ids of the rows that it is part of.
    rows: Callable[[Any], Rows]
    # Emptied first, so that deleting a row never cascades to an unbounded number of others.
    parts: tuple["Holding", ...] = ()
    remove: Callable[[Rows], int | None] = _delete
    # How many of `name` some rows are.
    measure: Callable[[Rows], int] = QuerySet.count

    def count(self, scope: Any) -> Counter[str]:
        rows = self.rows(scope).order_by()
        counts = Counter({self.name: self.measure(rows)} if self.name else {})
        for part in self.parts:
            counts.update(part.count(rows.values("pk")))
        return counts

    def removals(self, scope: Any) -> Iterator[tuple[str | None, int]]:
        """Each step removes at most ROWS rows, and says how many of what."""
        rows = self.rows(scope)
        while ids := list(rows.values_list("pk", flat=True)[:ROWS]):
            for part in self.parts:
                yield from part.removals(ids)
            # Whoever else is finishing this erasure may have got to some of them since.
            batch = rows.model._default_manager.filter(pk__in=ids).order_by()
            found = self.measure(batch) if self.name else 0
            self.remove(batch)
            yield self.name, found


class _LargeHolding(Holding):
    """Rows that can be very many: larger steps, whose ids never leave the database.

    Their order must be total, since `remove` may read the batch twice. It returns their number.
    """

    def removals(self, scope: Any) -> Iterator[tuple[str | None, int]]:
        rows = self.rows(scope)
        batch = rows.model._default_manager.filter(pk__in=rows.values("pk")[: 4 * ROWS])
        while rows.exists() and (removed := self.remove(batch)):
            yield self.name, removed


def _delete_threads(threads: Rows) -> None:
    ids = list(locked(threads).values_list("pk", flat=True))
    deleted_text.drop(ids)
    for thread_id in ids:
        search.forget(thread_id)
    _delete(threads)


def outdate(buckets: Rows) -> None:
    """Lock stores or tags in the order that writers do, and outdate every cache of them."""
    ids = [bucket.pk for bucket in locks.lock_buckets(buckets)]
    buckets.model._default_manager.filter(pk__in=ids).update(revision=F("revision") + 1)
    for bucket_id in ids:
        search.forget(bucket_id)


def _delete_from_shared_tags(memories: Rows) -> None:
    outdate(MemoryTag.objects.filter(pk__in=memories.values("bucket")))
    memories.delete()


def _delete_buckets(buckets: Rows) -> None:
    outdate(buckets)
    buckets.delete()


def _delete_conversations(conversations: Rows) -> None:
    ids = list(conversations.values_list("pk", flat=True))
    _delete_threads(ConversationThread.objects.filter(pk__in=ids))


def _turns_of(threads: Any) -> Rows:
    return Turn.objects.filter(thread__in=threads).order_by("thread", "created_at", "pk")


def _calls_naming(subject: Subject) -> Rows:
    return Execution.objects.filter(end_user__in=subject.people).order_by("created_at", "pk")


def _calls_in(conversations: Any) -> Rows:
    return Execution.objects.filter(version=None, conversation_id__in=conversations)


def model_calls(subject: Subject) -> list[Rows]:
    """What is logged of PALs' replies to them, and of learning. Receipts do not count these."""
    unnamed = _calls_in(subject.conversation_ids()).exclude(end_user__in=subject.people)
    return [_calls_naming(subject).exclude(kind=CallKind.EXECUTE), unnamed]


def _said_in_shared_tags(subject: Subject) -> QuerySet[TagMemory]:
    return TagMemory.objects.filter(speaker__in=subject.people).exclude(
        bucket__in=subject.tag_ids()
    )


def _learned_only_from_them(subject: Subject) -> QuerySet[TagMemory]:
    """What their conversations put in a shared tag without naming them as the speaker."""
    theirs = subject.conversation_ids()
    from_others = TagSource.objects.filter(fact=OuterRef("pk")).exclude(thread__in=theirs)
    return (
        TagMemory.objects.filter(
            ~Exists(from_others),
            stands_alone=False,
            pk__in=TagSource.objects.filter(thread__in=theirs).values("fact"),
        )
        .exclude(speaker__in=subject.people)
        .exclude(bucket__in=subject.tag_ids())
    )


def _of_person_or_conversation(model: Any) -> tuple[Callable[[Subject], Rows], ...]:
    """Two queries, because no index serves the two conditions joined by OR."""
    return (
        lambda subject: model.objects.filter(end_user__in=subject.people).exclude(
            conversation_id__in=subject.disputed
        ),
        lambda subject: model.objects.filter(
            conversation_id__in=subject.conversation_ids()
        ).exclude(end_user__in=subject.people),
    )


def _bucket_facts(name: str, fact: Any, source: Any) -> Holding:
    return Holding(
        name,
        lambda buckets: fact.objects.filter(bucket__in=buckets).order_by("bucket", "said_at"),
        (Holding(None, lambda facts: source.objects.filter(fact__in=facts)),),
    )


def _traces_of_threads(fact: Any, source: Any) -> tuple[Holding, ...]:
    """In facts that stay, because someone else said them too."""
    return (
        Holding(None, lambda threads: source.objects.filter(thread__in=threads)),
        Holding(
            None,
            lambda threads: fact.objects.filter(retired_by__in=threads),
            remove=lambda facts: facts.update(retired_by=None),
        ),
    )


def bound_keys(subject: Subject) -> QuerySet[ApiKey]:
    """Revoked ones too. The whole key goes, since its name may be theirs."""
    return ApiKey.objects.filter(binding__end_user__in=subject.people)


# Not hidden by the person's mark, so their first batch goes in the transaction that sets it.
URGENT = (
    Holding(None, bound_keys),
    *(
        Holding("stored_replies", rows, remove=replies.forget)
        for rows in _of_person_or_conversation(IdempotencyKey)
    ),
    *(Holding("callbacks", rows) for rows in _of_person_or_conversation(Delivery)),
    *(
        Holding("shared_tag_memories", rows, remove=_delete_from_shared_tags)
        for rows in (_said_in_shared_tags, _learned_only_from_them)
    ),
)

# Where rows are many they are ordered as their index is, or PostgreSQL may look for each batch from
# the start of the table.
HOLDINGS = (
    *URGENT,
    Holding(
        "stores",
        lambda subject: MemoryStore.objects.filter(end_user__in=subject.people),
        (
            Holding("pins", lambda stores: PinnedMemory.objects.filter(store__in=stores)),
            _bucket_facts("facts", StoreFact, StoreSource),
        ),
        _delete_buckets,
    ),
    Holding(
        "tags",
        lambda subject: MemoryTag.objects.filter(pk__in=subject.tag_ids()),
        (_bucket_facts("tag_memories", TagMemory, TagSource),),
        _delete_buckets,
    ),
    Holding(
        None,
        lambda subject: ImportMark.objects.filter(end_user__in=subject.people).order_by("key"),
    ),
    Holding(None, lambda subject: DeletedTag.objects.filter(end_user__in=subject.people)),
    Holding(
        "conversations",
        lambda subject: Conversation.objects.filter(pk__in=subject.conversation_ids()),
        (
            *_traces_of_threads(TagMemory, TagSource),
            *_traces_of_threads(StoreFact, StoreSource),
            Holding("messages", _turns_of, measure=count_messages),
            Holding(None, _calls_in, remove=rollups.delete_executions),
        ),
        _delete_conversations,
    ),
    Holding(
        "threads",
        lambda subject: ConversationThread.objects.filter(
            end_user__in=subject.people, kind__in=PLAIN_THREADS
        ),
        (_LargeHolding("turns", _turns_of),),
        _delete_threads,
    ),
    _LargeHolding(
        "executions",
        lambda subject: _calls_naming(subject).filter(kind=CallKind.EXECUTE),
        remove=rollups.delete_executions,
    ),
    # What is left is of conversations that were deleted earlier.
    _LargeHolding(None, _calls_naming, remove=rollups.delete_executions),
)


def rows_of(name: str, subject: Subject) -> list[Rows]:
    return [holding.rows(subject) for holding in HOLDINGS if holding.name == name]
