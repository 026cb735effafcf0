"""A pin that has a fact's wording is that fact's pin, however it came there.

Once it is edited it is the developer's own. Learning never changes it, so it stays with a fact that
learning retires.
"""

from collections.abc import Collection, Sequence

from django.db.models import QuerySet
from django.utils import timezone

from memory.models import MAX_PIN_CHARS, Fact, MemoryStore, PinnedMemory, StoreFact
from memory.wording import fingerprint
from reliant.projects.errors import Invalid


def pins_of(fact: Fact, wordings: Collection[Fact]) -> list[PinnedMemory]:
    """`wordings` are those of the fact and its history that will no longer hold."""
    if not isinstance(fact.bucket, MemoryStore):
        return []
    # What a correction leaves as history has the fact's own date. Earlier releases left its pin.
    its_own = {each.fingerprint for each in wordings if each.created_at == fact.created_at}
    return [pin for pin in fact.bucket.pins.all() if fingerprint(pin.text) in its_own]


def check_correction(pins: Sequence[PinnedMemory], text: str) -> None:
    if pins and len(text) > MAX_PIN_CHARS:
        raise Invalid(
            "memory",
            f"This fact is pinned, and a pin holds {MAX_PIN_CHARS} characters. "
            "Shorten the correction, or delete the pin first.",
        )


def reword(pins: Sequence[PinnedMemory], text: str) -> None:
    _rows(pins).update(text=text, updated_at=timezone.now())


def delete(pins: Sequence[PinnedMemory]) -> None:
    _rows(pins).delete()


def delete_made_from(facts: QuerySet[StoreFact]) -> None:
    """For facts that go with their conversation. A pin that is older than its fact stays."""
    pins = list(PinnedMemory.objects.filter(store__in=facts.values("bucket")))
    if not pins:
        return
    rows = facts.order_by("-created_at").values_list("bucket", "fingerprint", "created_at")
    since = {(store, wording): at for store, wording, at in rows}
    staying = StoreFact.objects.exclude(pk__in=facts.values("pk"))
    for pin in pins:
        wording = fingerprint(pin.text)
        learned_at = since.get((pin.store_id, wording))
        also_known = staying.filter(bucket=pin.store_id, fingerprint=wording)
        if learned_at and learned_at <= pin.created_at and not also_known.exists():
            pin.delete()


def outdated(store: MemoryStore, pins: Collection[PinnedMemory]) -> list[PinnedMemory]:
    """Those whose fact has become history."""
    facts = store.facts.filter(fingerprint__in=[fingerprint(pin.text) for pin in pins])
    rows = list(facts.values_list("fingerprint", "retired_at"))
    past = {wording for wording, _ in rows} - {wording for wording, retired in rows if not retired}
    return [pin for pin in pins if fingerprint(pin.text) in past]


def _rows(pins: Sequence[PinnedMemory]) -> QuerySet[PinnedMemory]:
    return PinnedMemory.objects.filter(pk__in=[pin.pk for pin in pins])
