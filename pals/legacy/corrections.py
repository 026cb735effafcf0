"""Rewords the copies of memories that were corrected in their tag after being migrated."""

from collections.abc import Sequence

from memory import facts, stores
from memory.models import MAX_PIN_CHARS, MemoryStore
from memory.wording import fingerprint
from pals.legacy.proposals import Action


def reword_in_store(store: MemoryStore, earlier: Sequence[str], text: str, action: Action) -> bool:
    """False if the store has no copy that can take the new wording, which is then still to add."""
    wordings, reworded = {fingerprint(each) for each in earlier}, False
    for pin in store.pins.all():
        if fingerprint(pin.text) not in wordings:
            continue
        if len(text) <= MAX_PIN_CHARS:
            stores.change_pin(pin, text)
            reworded = True
        elif action == Action.LEARNED:
            stores.delete_pin(pin)
    for fact in facts.current_facts(store).filter(fingerprint__in=wordings):
        facts.correct_fact(fact, text)
        reworded = True
    return reworded


def reword_in_context(context: str, earlier: Sequence[str], text: str) -> str | None:
    """None if no whole line, or run of lines, has an earlier wording."""
    padded = f"\n{context}\n"
    for wording in earlier:
        if f"\n{wording}\n" in padded:
            return padded.replace(f"\n{wording}\n", f"\n{text}\n")[1:-1]
    return None
