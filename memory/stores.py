"""Memory Stores and their pins."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from memory import locks, search
from memory.facts import checked_text, delete_all, reread
from memory.models import (
    MAX_PIN_CHARS,
    MAX_PINS,
    ConversationThread,
    Learning,
    MemoryStore,
    PinnedMemory,
    RecentTurn,
    StoreFact,
)
from reliant.lib import sql
from reliant.projects.errors import Conflict, NotFound, Refusal
from reliant.projects.masking import masker_for
from reliant.projects.people import being_erased, ensure_person, lock_people


def visible_stores() -> QuerySet[MemoryStore]:
    """All but those of people who are being erased."""
    return MemoryStore.objects.exclude(end_user__in=being_erased())


def find_store(project_id: int, store_id: str) -> MemoryStore:
    stores = visible_stores().filter(project_id=project_id, pk=store_id)
    store = stores.select_related("pal", "end_user").first()
    if store is None:
        raise NotFound("Memory store")
    return store


def ensure_store(project_id: int, pal_id: int | None, participant: str) -> tuple[MemoryStore, bool]:
    """The store, and whether it is new. Inside a transaction, its person is then locked.

    With no PAL it is their profile.
    """
    with sql.atomic():
        return store_of(project_id, ensure_person(project_id, participant), pal_id)


def store_of(project_id: int, person: int, pal_id: int | None = None) -> tuple[MemoryStore, bool]:
    """The same, for a person who is locked already."""
    whose: dict[str, Any] = {"pal_id": pal_id, "end_user_id": person}
    return MemoryStore.objects.get_or_create(project_id=project_id, **whose)


def create_store(
    project_id: int, pal_id: int | None, participant: str, pins: Sequence[str] = ()
) -> MemoryStore:
    with sql.atomic():
        store, created = ensure_store(project_id, pal_id, participant)
        if not created:
            whose = "PAL and participant already have" if pal_id else "person's profile is"
            raise Conflict(f"This {whose} the memory store {store.pk}.")
        add_pins(store, pins)
        store.refresh_from_db()
        return store


def delete_store(store: MemoryStore) -> None:
    """Its pins, facts and timeline go. Its conversations stay, and are never learned again."""
    with sql.atomic():
        lock_people([store.end_user_id])
        locks.lock_bucket(store)
        delete_all(StoreFact.objects.filter(bucket=store))
        locks.same_row(store).delete()
        RecentTurn.drop_blocks(store.end_user_id)
    search.forget(store.pk)


def add_pins(store: MemoryStore, texts: Sequence[str]) -> list[PinnedMemory]:
    """All of them or, past a limit, none."""
    masker = masker_for(store.project_id)
    texts = [checked_text(text, masker, MAX_PIN_CHARS) for text in texts]
    with locks.changing(store, only_adds=True):
        if store.pins.count() + len(texts) > MAX_PINS:
            raise Refusal(f"A store holds at most {MAX_PINS} pinned memories. Delete one first.")
        return [store.pins.create(text=text) for text in texts]


def add_pin(store: MemoryStore, text: str) -> PinnedMemory:
    return add_pins(store, [text])[0]


def find_pin(store: MemoryStore, pin_id: str) -> PinnedMemory:
    pin = store.pins.filter(pk=pin_id).first()
    if pin is None:
        raise NotFound("Pinned memory")
    return pin


def change_pin(pin: PinnedMemory, text: str) -> PinnedMemory:
    text = checked_text(text, masker_for(pin.store.project_id), MAX_PIN_CHARS)
    with locks.changing(pin.store):
        pin.store.pins.filter(pk=pin.pk).update(text=text, updated_at=timezone.now())
        return find_pin(pin.store, pin.pk)


def delete_pin(pin: PinnedMemory) -> None:
    with locks.changing(pin.store):
        pin.store.pins.filter(pk=pin.pk).delete()


def pin_fact(fact: StoreFact) -> PinnedMemory:
    """Once. The pin is then corrected and deleted with the fact."""
    with locks.changing(fact.bucket, only_adds=True):
        fact = reread(fact)
        if fact.retired_at:
            raise Conflict("That fact is no longer current, so it cannot be pinned.")
        pinned: PinnedMemory | None = fact.bucket.pins.filter(text=fact.text).first()
        return pinned or add_pin(fact.bucket, fact.text)


def delete_summary(store: MemoryStore, thread_id: str) -> None:
    """For good, and from the profile and a PAL's store alike, since that PAL is shown both."""
    with locks.changing(store):
        summarised = Learning.objects.filter(thread=thread_id).exclude(summary="")
        if not summarised.filter(store=store).exists():
            raise NotFound("Summary")
        locks.note_changes(MemoryStore.objects.filter(pk__in=summarised.values("store")))
        summarised.update(summary="")
        ConversationThread.objects.filter(pk=thread_id).update(summary_deleted=True)
