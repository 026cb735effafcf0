"""Writes the copies of a batch of memories, in a few statements however many there are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from django.utils import timezone

from memory import locks
from memory.models import (
    MAX_PIN_CHARS,
    MAX_PINS,
    MemoryStore,
    PinnedMemory,
)
from memory.wording import fingerprint
from pals import definitions
from pals.legacy.cells import printable
from pals.legacy.choices import Choice
from pals.legacy.corrections import reword_in_context, reword_in_store
from pals.legacy.fact_copies import ROWS_A_STATEMENT, copy_as_facts
from pals.legacy.proposals import Action
from pals.legacy.report import Report
from pals.legacy.survey import Relationship, find_stores, pinned_wordings
from pals.models import MigratedMemory, Pal
from reliant.lib.rows import batches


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
    fresh = _still_to_do(choices, report)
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
    copy_as_facts([each for each in to_add if each.action == Action.LEARNED], stores, report)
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
