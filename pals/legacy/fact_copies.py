"""Copies memories into stores as learned facts, with their sources and what they replaced."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from django.db.models import F

from memory.models import (
    MemoryStore,
    Origin,
    Party,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
)
from pals.legacy.choices import Choice
from pals.legacy.report import Report
from pals.legacy.survey import Relationship
from reliant.lib.rows import batches

ROWS_A_STATEMENT = 500


def copy_as_facts(
    choices: Sequence[Choice], stores: dict[Relationship, MemoryStore], report: Report
) -> None:
    known: dict[tuple[str, str], StoreFact] = {}
    for batch in batches({stores[each.relationship].pk for each in choices}):
        facts = StoreFact.objects.filter(bucket_id__in=batch)
        for fact in facts.order_by(F("retired_at").asc(nulls_last=True)):
            known[fact.bucket_id, fact.fingerprint] = fact

    made, copies = [], []
    for choice in choices:
        memory, store = choice.memory, stores[choice.relationship]
        copy = known.get((store.pk, memory.fingerprint))
        # What the store has retired stays history, unless the tag heard it again since.
        if copy is None or (copy.retired_at and copy.retired_at < memory.said_at):
            copy = known[store.pk, memory.fingerprint] = _as_fact(memory, store)
            made.append(copy)
        else:
            report.already_there += 1
        copies.append((choice, copy, store))
    # As in learning: a fact that was there without a source outlives any that it gains.
    for repeated in batches(fact.pk for _, fact, _ in copies if fact.pk):
        StoreFact.objects.filter(pk__in=repeated, sources=None).update(stands_alone=True)
    StoreFact.objects.bulk_create(made, ROWS_A_STATEMENT)
    report.learned += len(made)
    for some in batches(copies):
        _copy_sources(some)
    _retire_replaced(copies, known, report)


def _as_fact(memory: TagMemory, store: MemoryStore) -> StoreFact:
    return StoreFact(
        bucket_id=store.pk,
        text=memory.text,
        fingerprint=memory.fingerprint,
        topic=memory.topic,
        origin=Origin.CORRECTED if memory.origin == Origin.CORRECTED else Origin.LEARNED,
        stands_alone=memory.stands_alone,
        said_at=memory.said_at,
        earliest_said_at=memory.earliest_said_at,
    )


def _copy_sources(copies: Sequence[tuple[Choice, StoreFact, MemoryStore]]) -> None:
    """A source ties a copy to its conversation's deletion. Only one's own words come with it."""
    sources = defaultdict(list)
    of_these = TagSource.objects.filter(fact_id__in={choice.memory.pk for choice, _, _ in copies})
    for source in of_these:
        sources[source.fact_id].append(source)
    if not sources:
        return
    parties = Party.objects.filter(thread_id__in=of_these.values("thread_id"))
    theirs = set(parties.values_list("thread_id", "end_user_id"))
    rows = []
    for choice, fact, store in copies:
        for source in sources[choice.memory.pk]:
            is_own = (source.thread_id, store.end_user_id) in theirs
            rows.append(
                StoreSource(
                    fact_id=fact.pk,
                    thread_id=source.thread_id,
                    turn_id=source.turn_id if is_own else None,
                    quote=source.quote if is_own else "",
                    said_at=source.said_at,
                )
            )
    StoreSource.objects.bulk_create(rows, ROWS_A_STATEMENT, ignore_conflicts=True)


def _retire_replaced(
    copies: Collection[tuple[Choice, StoreFact, MemoryStore]],
    known: Mapping[tuple[str, str], StoreFact],
    report: Report,
) -> None:
    """A tag that stayed in use may have changed a fact that an earlier run copied."""
    surveys = {choice.survey.tag.pk: choice.survey for choice, _, _ in copies}
    replaced = defaultdict(list)
    for survey in surveys.values():
        for memory in survey.memories.values():
            replaced[memory.replaced_by_id].append(memory)
    for choice, fact, store in copies:
        earlier = list(replaced[choice.memory.pk])
        while earlier:
            old = earlier.pop()
            earlier += replaced[old.pk]
            stale = known.get((store.pk, old.fingerprint))
            if (
                old.retired_at
                and stale is not None
                and stale is not fact
                and stale.retired_at is None
                and stale.said_at < choice.memory.said_at
                and stale.created_at < old.retired_at
            ):
                stale.retired_at, stale.retired_by_id = old.retired_at, old.retired_by_id
                stale.replaced_by_id = fact.pk
                stale.save(update_fields=["retired_at", "retired_by", "replaced_by"])
                report.retired += 1
