"""What a PAL's model is shown: the live transcript, then the memory block and the new message."""

from collections.abc import Sequence

from memory import context
from memory.cutting import cut
from pals import queries
from pals.models import MAX_PIN_CHARS, MAX_PINS, MemoryStore, MemoryTag
from pals.shelf import Item, Shelf, fill, in_turn, shelf_of
from reliant import llm

MAX_TRANSCRIPT_CHARS = 24_000
MAX_REPLAYED_CHARS = 8000
MAX_UNLEARNED_CHARS = 3000

# Many models' chat templates refuse messages that open with the assistant's, as a greeting does.
LEAD_IN = "(Earlier messages, if any, are not shown.)"
PINS_WIN = "Pinned memories are right wherever anything else disagrees with them.\n"
PIN_ROOM = MAX_PINS * (MAX_PIN_CHARS + len(context.entry("pinned", "")))


def system_prompt(setting: queries.Setting) -> str:
    parts = (setting.system_prompt, setting.pal_context, setting.conversation_context)
    return "\n\n".join(part for part in parts if part)


def pin_entries(pins: Sequence[str]) -> list[str]:
    entries = [context.entry("pinned", pin) for pin in pins]
    if sum(map(len, entries)) > PIN_ROOM:
        # Escaping makes "<" four characters. Its look-alike is one, and opens no tag either.
        entries = [context.entry("pinned", pin.replace("<", "‹")) for pin in pins]
    return [PINS_WIN, *entries] if entries else []


def _shelves(setting: queries.Setting) -> list[Shelf]:
    if setting.store:
        return [shelf_of(MemoryStore, setting.store, setting.store_revision)]
    return [shelf_of(MemoryTag, tag.id, tag.revision, shared=tag.shared) for tag in setting.tags]


class Chat:
    """The messages for one reply. Each level halves all but the pins and the new message."""

    def __init__(self, setting: queries.Setting, said: str) -> None:
        conversation_id = setting.conversation_id
        self._said, self._speaker = said, setting.named_person
        self._transcript = [
            llm.Message(role=role, content=cut(text, MAX_REPLAYED_CHARS))
            for role, text in queries.read_transcript(conversation_id, MAX_REPLAYED_CHARS + 1)
        ]
        # Newest first. A tag never carries one conversation's transcript into another.
        self._recent: list[str] = []
        if setting.store and setting.has_unlearned:
            rows = queries.read_unlearned(setting.store, conversation_id, MAX_UNLEARNED_CHARS + 1)
            self._recent = [
                context.entry(role, cut(text, MAX_UNLEARNED_CHARS), date=day)
                for role, text, day in rows
            ]
        self._shelves = _shelves(setting)
        self._pins = pin_entries([pin for shelf in self._shelves for pin in shelf.pins])
        self._recent += [entry for shelf in self._shelves for entry in reversed(shelf.summaries)]

    def render(self, level: int) -> list[llm.Message] | None:
        room = context.ROOM - sum(map(len, self._pins))
        memory, replayed = self._choose(room, MAX_TRANSCRIPT_CHARS)
        for _ in range(level):
            if not memory and not replayed:
                return None
            replayed_chars = sum(len(message["content"]) for message in replayed)
            memory, replayed = self._choose(sum(map(len, memory)) // 2, replayed_chars // 2)
        last = context.with_block([*self._pins, *memory], self._said)
        messages = [*reversed(replayed), llm.Message(role="user", content=last)]
        if messages[0]["role"] == "assistant":
            messages.insert(0, llm.Message(role="user", content=LEAD_IN))
        return messages

    def _choose(
        self, memory_room: int, transcript_room: int
    ) -> tuple[list[str], list[llm.Message]]:
        # Facts and recent talk may each use what the other leaves, and keep at least half.
        fact_chars = sum(shelf.chars for shelf in self._shelves)
        recent_room = max(memory_room // 2, memory_room - fact_chars)
        recent = self._recent[: context.count_that_fit(self._recent, recent_room)]
        memory = [*self._facts(memory_room - sum(map(len, recent))), *reversed(recent)]
        lengths = (message["content"] for message in self._transcript)
        return memory, self._transcript[: context.count_that_fit(lengths, transcript_room)]

    def _facts(self, room: int) -> list[str]:
        shared = any(shelf.shared and shelf.items for shelf in self._shelves)
        heading = [_speakers(self._speaker)] if shared else []
        room -= sum(map(len, heading))
        items: list[Item]
        if sum(shelf.chars for shelf in self._shelves) <= room:
            items = sorted(item for shelf in self._shelves for item in shelf.items)
        else:
            orders = [shelf.by_priority([self._said], self._speaker) for shelf in self._shelves]
            items = fill(in_turn(orders), room)
        return [*heading, *(item.entry for item in items)] if items else []


def _speakers(person: int | None) -> str:
    you = f"You are talking with participant {person}." if person else "Any may be someone else."
    return f"A fact with a speaker is about that speaker alone. {you}\n"
