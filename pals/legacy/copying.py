"""Writes the copies of a batch of memories, in a few statements however many there are."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from memory import locks
from memory.models import (
    MAX_PIN_CHARS,
    MAX_PINS,
    MemoryStore,
    Origin,
    Party,
    PinnedMemory,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
)
from memory.wording import fingerprint
from pals import definitions
from pals.legacy.cells import printable
from pals.legacy.corrections import reword_in_context, reword_in_store
from pals.legacy.proposals import Action
from pals.legacy.report import Report
from pals.legacy.survey import Relationship, Survey, find_stores, pinned_wordings
from pals.models import MigratedMemory, Pal
from reliant.lib.rows import batches
from reliant.projects.people import opted_out

ROWS_A_STATEMENT = 500


@dataclass(frozen=True)
class Choice:
    survey: Survey
    memory: TagMemory
    action: Action
    # Only a skip may lack a PAL. A PAL's context has no participant.
    pal: Pal | None
    participant: str
    # Names it in a refusal: a plan's line, or a memory's id.
    label: str

    @property
    def relationship(self) -> Relationship:
        return self.participant, self.pal.pk if self.pal else 0

    @property
    def is_done(self) -> bool:
        return self.survey.is_copied(self.memory, self.relationship)

    @property
    def earlier(self) -> list[str] | None:
        """If it brings a correction to a copy made before, the wordings that the copy may have."""
        return self.survey.outdated.get(self.memory.pk, {}).get(self.relationship)


def _still_to_do(choices: Sequence[Choice], report: Report) -> list[Choice]:
    fresh: dict[tuple[int, Relationship], Choice] = {}
    for choice in choices:
        if choice.is_done:
            report.already_there += 1
        elif (first := fresh.setdefault((choice.memory.pk, choice.relationship), choice)) is choice:
            continue
        elif first.action == choice.action:
            report.already_there += 1
        else:
            report.problems.add(
                f"{choice.label}: {first.label} already sends this memory to the same store, "
                f"as {first.action}. Keep one of them."
            )
    return sorted(fresh.values(), key=lambda each: (each.memory.said_at, each.memory.pk))


def _consented(choices: list[Choice], people: Mapping[str, int], report: Report) -> list[Choice]:
    refusing: set[int] = set()
    for batch in batches({people[choice.participant] for choice in choices}):
        refusing.update(opted_out().filter(pk__in=batch).values_list("pk", flat=True))
    for choice in choices:
        if people[choice.participant] in refusing:
            report.problems.add(f"{choice.label}: That person has turned memory off. Choose skip.")
    return [choice for choice in choices if people[choice.participant] not in refusing]


def _ensure_stores(
    project_id: int, wanted: set[Relationship], people: Mapping[str, int], report: Report
) -> dict[Relationship, MemoryStore]:
    """The stores about to change. Their people are locked, so nobody else makes or changes one."""
    stores = find_stores(project_id, wanted)
    # Not the new ones: nothing caches them, and PostgreSQL would check all their keys again.
    for batch in batches(store.pk for store in stores.values()):
        locks.note_changes(MemoryStore.objects.filter(pk__in=batch))
    made = {
        (who, pal_id): MemoryStore(project_id=project_id, pal_id=pal_id, end_user_id=people[who])
        for who, pal_id in wanted.difference(stores)
    }
    MemoryStore.objects.bulk_create(made.values(), ROWS_A_STATEMENT)
    report.stores_created += len(made)
    return stores | made


def copy_to_stores(
    project_id: int, choices: Sequence[Choice], people: Mapping[str, int], report: Report
) -> None:
    fresh = _consented(_still_to_do(choices, report), people, report)
    stores = _ensure_stores(project_id, {each.relationship for each in fresh}, people, report)
    to_add = []
    for choice in fresh:
        report.reassigned += choice.survey.person_of(choice.memory) not in ("", choice.participant)
        if choice.earlier is not None:
            store = stores[choice.relationship]
            MigratedMemory.objects.filter(memory=choice.memory, store=store).delete()
            if reword_in_store(store, choice.earlier, choice.memory.text, choice.action):
                report.corrected += 1
                continue
            _note_missing_copy(choice, report)
        to_add.append(choice)
    _pin([each for each in to_add if each.action == Action.PINNED], stores, report)
    _learn([each for each in to_add if each.action == Action.LEARNED], stores, report)
    noted = [
        MigratedMemory(
            memory_id=each.memory.pk,
            pal_id=each.relationship[1],
            store_id=stores[each.relationship].pk,
        )
        for each in fresh
    ]
    MigratedMemory.objects.bulk_create(noted, ROWS_A_STATEMENT)


def _note_missing_copy(choice: Choice, report: Report) -> None:
    report.notes.add(
        f"{printable(choice.label)}: Its earlier copy could not be reworded, so the correction "
        "was copied by itself. Check that no older wording is left beside it."
    )


def _pin(
    choices: Sequence[Choice], stores: dict[Relationship, MemoryStore], report: Report
) -> None:
    wordings, pins, now = pinned_wordings(stores), [], timezone.now()
    for place, choice in enumerate(choices):
        memory, pinned = choice.memory, wordings[choice.relationship]
        if memory.fingerprint in pinned:
            report.already_there += 1
        elif len(memory.text) > MAX_PIN_CHARS:
            report.problems.add(
                f"{choice.label}: A pin holds {MAX_PIN_CHARS} characters, and this memory has "
                f"{len(memory.text):,}. Choose learned, which keeps it whole."
            )
        elif len(pinned) >= MAX_PINS:
            report.problems.add(
                f"{choice.label}: A store holds {MAX_PINS} pins, and this would be one more. "
                "Choose learned for it or for another memory, or delete a pin."
            )
        else:
            pinned.append(memory.fingerprint)
            # Pins are listed by date, and these keep the order that they had in the tag.
            at = now - timedelta(microseconds=len(choices) - place)
            store_id = stores[choice.relationship].pk
            pins.append(PinnedMemory(store_id=store_id, text=memory.text, created_at=at))
    PinnedMemory.objects.bulk_create(pins, ROWS_A_STATEMENT)
    report.pinned += len(pins)


def _learn(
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


def copy_to_contexts(choices: Sequence[Choice], report: Report) -> None:
    by_pal = defaultdict(list)
    for choice in _still_to_do(choices, report):
        by_pal[choice.relationship[1]].append(choice)
    for pal_id, its_choices in sorted(by_pal.items()):
        pal = definitions.lock_pal(Pal(pk=pal_id))
        context = pal.context
        wordings = {fingerprint(line) for line in context.splitlines()}
        for choice in its_choices:
            memory = choice.memory
            if choice.earlier is not None:
                MigratedMemory.objects.filter(memory=memory, pal_id=pal_id, store=None).delete()
                if reworded := reword_in_context(context, choice.earlier, memory.text):
                    context, wordings = reworded, {*map(fingerprint, reworded.splitlines())}
                    report.corrected += 1
                    continue
                _note_missing_copy(choice, report)
            if memory.fingerprint in wordings or f"\n{memory.text}\n" in f"\n{context}\n":
                report.already_there += 1
                continue
            wordings.add(memory.fingerprint)
            context = f"{context}\n{memory.text}" if context else memory.text
            report.context += 1
        definitions.update_pal(pal, {"context": context})
        noted = [MigratedMemory(memory_id=each.memory.pk, pal_id=pal_id) for each in its_choices]
        MigratedMemory.objects.bulk_create(noted, ROWS_A_STATEMENT)
