"""The messages that a model is sent: a pure function of what was loaded and of a level.

Level 0 holds all the memory that fits, and each further level half of the one before. Pins and the
new message are never left out.
"""

from collections.abc import Container, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import groupby
from typing import NamedTuple

from django.utils import timezone

from memory import context
from memory.cutting import MAX_TURN_CHARS, cut
from memory.models import MAX_PIN_CHARS, MAX_PINS, Turn
from memory.search.buckets import (
    SMALL_BUDGET,
    BucketIndex,
    BucketState,
    FactMatch,
    IndexedFact,
    alternating,
    that_fit,
)
from memory.search.turns import Recalled
from reliant import llm
from schemas.log import MemoryShown

# What a full window gives up for recalled turns, if there are any.
RECALL_ROOM = 8000
# What turns give up for facts and for what is not learned yet, if there is that much.
NOTES_ROOM = 6000
# For the part of a chat's memory that differs from call to call, and so is never cached.
CHANGING_ROOM = 6000
PIN_ROOM = MAX_PINS * (MAX_PIN_CHARS + len(context.entry("pinned", "")))
MAX_TRANSCRIPT_CHARS = 24_000
# Where one message is cut, in the transcript and among those that are not learned yet.
MAX_REPLAYED_CHARS = 8000
MAX_UNLEARNED_CHARS = 3000

# Many models' chat templates refuse messages that open with the assistant's, as a greeting does.
LEAD_IN = "(Earlier messages, if any, are not shown.)"
PINS_WIN = "Pinned memories are right wherever anything else disagrees with them.\n"


class PastTurn(NamedTuple):
    id: int
    input: str
    output: str
    # As YYYY-MM-DD.
    day: str = ""


@dataclass(slots=True)
class Memory:
    """What was loaded for one call."""

    # The thread's latest turns, oldest first: to show in the block, or to replay as messages.
    window: Sequence[PastTurn] = ()
    transcript: Sequence[PastTurn] = ()
    # Best first but after their corrections, and older than the turns that are `always_shown`.
    recalled: Sequence[Recalled] = ()
    buckets: Sequence[BucketIndex] = ()
    # Which bucket each of those is.
    states: Sequence[BucketState] = ()
    # For each bucket, best first. Empty if their facts are few enough to show them all.
    relevant: Sequence[Sequence[FactMatch]] = ()
    # From the other threads of its store and its profile, oldest first.
    unlearned: Sequence[PastTurn] = ()
    # The row id of the person who is speaking.
    speaker: int | None = None
    # If a stable part is shown apart, the entries of its facts. It has the pins too.
    stable: frozenset[str] | None = None
    today: date = field(default_factory=lambda: timezone.now().date())


class _Recalled(NamedTuple):
    turn: Turn
    entry: str
    corrections: frozenset[int]


class Note(NamedTuple):
    entry: str
    # A fact, a turn that is not learned yet, or the bucket of a summary. None for a heading.
    source: IndexedFact | PastTurn | BucketIndex | None = None


class _Line(NamedTuple):
    message: llm.Message
    turn: PastTurn


class Chosen(NamedTuple):
    """What is shown at one level, besides the pins. Each is oldest first."""

    transcript: list[llm.Message]
    notes: list[Note]
    recalled: list[Turn]
    window: Sequence[PastTurn]


def _window_entries(window: Sequence[PastTurn]) -> list[str]:
    return [context.turn_entry(turn.input, turn.output, turn.day) for turn in reversed(window)]


def always_shown(memory: Memory) -> list[int]:
    """The ids of the turns that recalled ones never displace, oldest first. It has the latest."""
    if not (window := memory.window):
        return list({line.turn.id: 0 for line in reversed(_choose_transcript(memory.transcript))})
    room = context.ROOM - RECALL_ROOM
    if memory.buckets:
        room -= NOTES_ROOM + sum(map(len, _pins_of(memory)))
    count = context.count_that_fit(_window_entries(window), room)
    return [turn.id for turn in window[-max(1, count) :]]


class Prompt:
    def __init__(self, memory: Memory, said: str, room: int = context.ROOM) -> None:
        recall_room = RECALL_ROOM * room // context.ROOM
        self._memory, self._said = memory, said
        self._pins = _pins_of(memory)
        self._transcript = _choose_transcript(memory.transcript)
        self._days = [line.turn.day for line in self._transcript]
        # With a lead-in, whose numbers are the longest.
        dating = _date_messages(["", *reversed(self._days)], memory.today) if self._days else []
        room -= sum(map(len, [*self._pins, *dating]))
        kept = 0
        if memory.buckets and (memory.window or memory.recalled):
            kept = _chars(_choose_notes(memory, min(NOTES_ROOM, room // 3), ()))
        self._window, self._recalled = _choose_turns(memory, room - kept, recall_room)
        turns = [*self._window, *(each.entry for each in self._recalled)]
        self._room_for_notes = room - sum(map(len, turns))

    def render(self, level: int) -> list[llm.Message] | None:
        """None if the level before had nothing left to drop."""
        if level and self._parts(level - 1) == ([], []):
            return None
        transcript, entries = self._parts(level)
        entries = [*self._pins, *entries]
        if transcript:
            days = self._days[: len(transcript)][::-1]
            # What follows differs from call to call.
            transcript[-1] = transcript[-1] | {"cache": True}
            if transcript[0]["role"] == "assistant":
                transcript.insert(0, {"role": "user", "content": LEAD_IN})
                days.insert(0, "")
            entries += _date_messages(days, self._memory.today)
        if entries:
            entries.append(context.TODAY.format(self._memory.today))
        last = context.with_block(entries, self._said)
        return [*transcript, {"role": "user", "content": last}]

    def entries(self) -> list[str]:
        """All that its block holds at level 0, but for dates."""
        return [*self._pins, *self._parts(0)[1]]

    def shown(self, level: int) -> MemoryShown:
        window, injected = self._memory.window, self._window_at(level)
        left_out = window[: len(window) - len(injected)]
        recalled = [each.turn.pk for each in self._recalled_at(level)]
        return {
            "injected": [turn.id for turn in injected],
            "recalled": recalled,
            "omitted": sum(turn.id not in recalled for turn in left_out),
        }

    def chosen(self, level: int) -> Chosen:
        return Chosen(
            self._transcript_at(level),
            self._notes_at(level),
            [each.turn for each in self._recalled_at(level)],
            self._window_at(level),
        )

    def _parts(self, level: int) -> tuple[list[llm.Message], list[str]]:
        """The transcript, and the block's entries after the pins. Each is oldest first."""
        entries = [
            *(note.entry for note in self._notes_at(level)),
            *(each.entry for each in self._recalled_at(level)),
            *reversed(self._window[: len(self._window) >> level]),
        ]
        return self._transcript_at(level), entries

    def _window_at(self, level: int) -> Sequence[PastTurn]:
        window = self._memory.window
        return window[len(window) - (len(self._window) >> level) :]

    def _transcript_at(self, level: int) -> list[llm.Message]:
        return [line.message for line in self._transcript[: len(self._transcript) >> level][::-1]]

    def _recalled_at(self, level: int) -> list[_Recalled]:
        if not (best := self._recalled[: len(self._recalled) >> level]):
            return []
        shown = {turn.id for turn in self._window_at(level)}
        shown.update(line.turn.id for line in self._transcript[: len(self._transcript) >> level])
        kept = []
        # Latest first, since a turn's corrections come after it. It never goes without them.
        for each in sorted(best, key=lambda each: each.turn.place, reverse=True):
            if each.corrections <= shown:
                shown.add(each.turn.pk)
                kept.append(each)
        return kept[::-1]

    def _notes_at(self, level: int) -> list[Note]:
        if not self._memory.buckets:
            return []
        room = _chars(self._notes_at(level - 1)) // 2 if level else self._room_for_notes
        recalled = {each.turn.pk for each in self._recalled_at(level)}
        return _choose_notes(self._memory, room, recalled)


class Parts(NamedTuple):
    """Two whole blocks. Either is empty if it would hold nothing."""

    # Pins and the latest facts. It changes only with the store or the day, so it can be cached.
    stable: str
    # What else bears on this message.
    changing: str
    shown: MemoryShown


def in_parts(memory: Memory, room: int = CHANGING_ROOM) -> Parts:
    """For a caller with its own transcript, which goes between the two."""
    stable, others = split(memory)
    rest = Prompt(with_short_turns(others, room), "", room)
    changing = rest.entries()
    if first := stable or changing:
        first.append(context.TODAY.format(memory.today))
    return Parts(context.with_block(stable, ""), context.with_block(changing, ""), rest.shown(0))


def split(memory: Memory) -> tuple[list[str], Memory]:
    """The entries of the pins and the latest facts, and a memory that leaves them out."""
    latest = alternating([bucket.latest(memory.speaker) for bucket in memory.buckets])
    facts = [fact.entry for fact in that_fit(latest, SMALL_BUDGET)]
    return [*_pins_of(memory), *_heading(memory), *facts], replace(memory, stable=frozenset(facts))


def with_short_turns(memory: Memory, room: int) -> Memory:
    """So that in a small block, one long turn does not keep out all the others."""
    chars = max(room // 6, 100)

    def short(turn: PastTurn) -> PastTurn:
        return turn._replace(input=cut(turn.input, chars), output=cut(turn.output, chars))

    recalled = [each._replace(turn=copy(each.turn)) for each in memory.recalled]
    for turn, _, _ in recalled:
        turn.input, turn.output = cut(turn.input, chars), cut(turn.output, chars)
    window, unlearned = list(map(short, memory.window)), list(map(short, memory.unlearned))
    return replace(memory, window=window, unlearned=unlearned, recalled=recalled)


def _chars(notes: Sequence[Note]) -> int:
    return sum(len(note.entry) for note in notes)


def _pins_of(memory: Memory) -> list[str]:
    if memory.stable is not None:
        return []
    return pin_entries([pin for bucket in memory.buckets for pin in bucket.pins])


def pin_entries(pins: Sequence[str]) -> list[str]:
    entries = [context.entry("pinned", pin) for pin in pins]
    if sum(map(len, entries)) > PIN_ROOM:
        # Escaping makes "<" four characters. Its look-alike is one, and opens no tag either.
        entries = [context.entry("pinned", pin.replace("<", "‹")) for pin in pins]
    return [PINS_WIN, *entries] if entries else []


def _choose_turns(memory: Memory, room: int, recall_room: int) -> tuple[list[str], list[_Recalled]]:
    """The window's entries, newest first, and the recalled turns, best first."""
    entries = _window_entries(memory.window)
    if not memory.recalled:
        return entries[: context.count_that_fit(entries, room)], []
    latest = len(entries[0]) if entries else 0
    for_recall = max(room - sum(map(len, entries)), min(recall_room, room - latest))
    recalled: dict[int, _Recalled] = {}
    for turn, _, corrections in memory.recalled:
        # A conversation's turns are stored whole.
        said, answered = cut(turn.input, MAX_TURN_CHARS), cut(turn.output, MAX_TURN_CHARS)
        entry = context.turn_entry(said, answered, turn.created_at.date().isoformat())
        if len(entry) <= for_recall:
            recalled[turn.pk] = _Recalled(turn, entry, corrections)
            for_recall, room = for_recall - len(entry), room - len(entry)
    window = []
    for past, entry in zip(reversed(memory.window), entries, strict=True):
        # A recalled turn that the window reaches after all is shown once, in the window.
        if same := recalled.pop(past.id, None):
            room += len(same.entry)
        if (room := room - len(entry)) < 0:
            break
        window.append(entry)
    return window, list(recalled.values())


def _newest_messages(turns: Sequence[PastTurn], chars: int) -> list[_Line]:
    """Each cut to that many characters."""
    sides: list[_Line] = []
    for turn in reversed(turns):
        sides.append(_Line({"role": "assistant", "content": cut(turn.output, chars)}, turn))
        sides.append(_Line({"role": "user", "content": cut(turn.input, chars)}, turn))
    return [side for side in sides if side.message["content"]]


def _choose_transcript(turns: Sequence[PastTurn]) -> list[_Line]:
    """Newest first."""
    sides = _newest_messages(turns, MAX_REPLAYED_CHARS)
    texts = (message["content"] for message, _ in sides)
    return sides[: context.count_that_fit(texts, MAX_TRANSCRIPT_CHARS)]


def _date_messages(days: Sequence[str], today: date) -> list[str]:
    """In the block, because a provider's cache needs the messages themselves to stay the same."""
    lines, last = [], 0
    for day, same in groupby(days):
        first, last = last + 1, last + len(list(same))
        if day and day != today.isoformat():
            lines.append(f"Messages {first} to {last} above are from {day}.\n")
    return lines


def _choose_notes(memory: Memory, room: int, recalled: Container[int]) -> list[Note]:
    """Facts, then recent talk. Each may use what the other leaves, and keeps at least half."""
    recent = [
        Note(context.entry(message["role"], message["content"], date=turn.day), turn)
        for message, turn in _newest_messages(memory.unlearned, MAX_UNLEARNED_CHARS)
        if turn.id not in recalled
    ]
    if memory.stable is None:
        recent += summaries(memory)
    wanted = _wanted_facts(memory)
    fact_chars = sum(len(fact.entry) for fact in wanted)
    entries = (note.entry for note in recent)
    del recent[context.count_that_fit(entries, max(room // 2, room - fact_chars)) :]
    return [*_choose_facts(memory, wanted, room - _chars(recent)), *reversed(recent)]


def summaries(memory: Memory) -> list[Note]:
    """One for each thread, though a PAL's store and the profile may both have summarised it."""
    notes: dict[str, Note] = {}
    for bucket in memory.buckets:
        for thread_id, entry in bucket.summaries.items():
            notes.setdefault(thread_id, Note(entry, bucket))
    return list(notes.values())


def _wanted_facts(memory: Memory) -> list[IndexedFact]:
    """Best first: those that bear on the message, then the latest, to fill the budget."""
    relevant = list(alternating([[each.fact for each in its] for its in memory.relevant]))
    if memory.stable is not None:
        return [fact for fact in relevant if fact.entry not in memory.stable]
    taken = set(map(id, relevant))
    latest = alternating([bucket.latest(memory.speaker) for bucket in memory.buckets])
    left = max(SMALL_BUDGET - sum(len(fact.entry) for fact in relevant), SMALL_BUDGET // 4)
    return [*relevant, *that_fit((fact for fact in latest if id(fact) not in taken), left)[::-1]]


def _choose_facts(memory: Memory, wanted: list[IndexedFact], room: int) -> list[Note]:
    heading = list(map(Note, _heading(memory)))
    room -= _chars(heading)
    facts = that_fit(wanted, room)
    return [*heading, *(Note(fact.entry, fact) for fact in facts)] if facts else []


def _heading(memory: Memory) -> list[str]:
    if not any(bucket.shared and bucket.facts for bucket in memory.buckets):
        return []
    person = memory.speaker
    you = f"You are talking with participant {person}." if person else "Any may be someone else."
    return [f"A fact with a speaker is about that speaker alone. {you}\n"]
