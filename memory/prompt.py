"""The messages that a model is sent: a pure function of what was loaded and of a level.

Level 0 holds all the memory that fits, and each further level half of the one before. Pins and the
new message are never left out.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import groupby
from typing import NamedTuple, TypeVar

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

T = TypeVar("T")

# What a full window gives up for recalled turns, if there are any.
RECALL_ROOM = 8000
# What turns give up for facts and for what is not learned yet, if there is that much.
NOTES_ROOM = 6000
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
    # When the transcript's first turn was said.
    transcript_began: datetime | None = None
    today: date = field(default_factory=lambda: timezone.now().date())


class _Recalled(NamedTuple):
    turn: Turn
    entry: str
    corrections: frozenset[int]


class Note(NamedTuple):
    entry: str
    # A fact, a turn that is not learned yet, or the bucket of a summary. None for a heading.
    source: IndexedFact | PastTurn | BucketIndex | None = None


class Wanted(NamedTuple):
    """What a block is to show of the stores and tags. All but the pins may be left out."""

    pins: list[str]
    # Best first.
    facts: list[IndexedFact]
    summaries: list[Note]


# A message, and the turn that it is a side of.
_Line = tuple[llm.Message, PastTurn]


class Chosen(NamedTuple):
    """What is shown at one level, besides the pins. Each is oldest first."""

    transcript: list[llm.Message]
    notes: list[Note]
    recalled: list[Turn]
    window: Sequence[PastTurn]
    # Of the last three, as the block has them.
    entries: list[str]


def _window_entries(window: Sequence[PastTurn]) -> list[str]:
    return [context.turn_entry(turn.input, turn.output, turn.day) for turn in reversed(window)]


def always_shown(memory: Memory) -> list[int]:
    """The ids of the turns that recalled ones never displace, oldest first. It has the latest."""
    if not (window := memory.window):
        return list({turn.id: 0 for _, turn in reversed(_choose_transcript(memory.transcript))})
    room = context.ROOM - RECALL_ROOM
    if memory.buckets:
        room -= NOTES_ROOM + sum(map(len, pins_of(memory)))
    count = context.count_that_fit(_window_entries(window), room)
    return [turn.id for turn in window[-max(1, count) :]]


class Prompt:
    def __init__(
        self, memory: Memory, said: str, room: int = context.ROOM, wanted: Wanted | None = None
    ) -> None:
        recall_room = RECALL_ROOM * room // context.ROOM
        self._memory, self._said = memory, said
        self._wanted = wanted or _all_wanted(memory)
        self._transcript = _choose_transcript(memory.transcript)
        self._days = [turn.day for _, turn in self._transcript]
        # With a lead-in, whose numbers are the longest.
        dating = _date_messages(["", *reversed(self._days)], memory.today) if self._days else []
        room -= sum(map(len, [*self._wanted.pins, *dating]))
        kept = 0
        if memory.window or memory.recalled:
            kept = _chars(self._choose_notes(min(NOTES_ROOM, room // 3), ()))
        self._window, self._recalled = _choose_turns(memory, room - kept, recall_room)
        turns = [*self._window, *(each.entry for each in self._recalled)]
        self._levels = [self._choose(0, room - sum(map(len, turns)))]

    def render(self, level: int) -> list[llm.Message] | None:
        """None if the level before had nothing left to drop."""
        if level and not any(self.chosen(level - 1)):
            return None
        transcript, entries = self.chosen(level).transcript.copy(), self.entries(level)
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

    def entries(self, level: int = 0) -> list[str]:
        """All that its block holds, but for dates."""
        return [*self._wanted.pins, *self.chosen(level).entries]

    def shown(self, level: int) -> MemoryShown:
        window, chosen = self._memory.window, self.chosen(level)
        left_out = window[: len(window) - len(chosen.window)]
        recalled = [turn.pk for turn in chosen.recalled]
        return {
            "injected": [turn.id for turn in chosen.window],
            "recalled": recalled,
            "omitted": sum(turn.id not in recalled for turn in left_out),
        }

    def chosen(self, level: int) -> Chosen:
        levels = self._levels
        while len(levels) <= level:
            levels.append(self._choose(len(levels), _chars(levels[-1].notes) // 2))
        return levels[level]

    def _choose(self, level: int, room_for_notes: int) -> Chosen:
        lines, in_window = _halved(self._transcript, level), _halved(self._window, level)
        window = self._memory.window[len(self._memory.window) - len(in_window) :]
        recalled = []
        if best := _halved(self._recalled, level):
            recalled = _with_their_corrections(best, [*window, *(turn for _, turn in lines)])
        notes = self._choose_notes(room_for_notes, {each.turn.pk for each in recalled})
        return Chosen(
            [message for message, _ in reversed(lines)],
            notes,
            [each.turn for each in recalled],
            window,
            [*(note.entry for note in notes), *(each.entry for each in recalled), *in_window[::-1]],
        )

    def _choose_notes(self, room: int, recalled: Container[int]) -> list[Note]:
        """Facts, then recent talk. Each may use what the other leaves, and keeps at least half."""
        memory, (_, facts, summaries) = self._memory, self._wanted
        if not (facts or summaries or memory.unlearned):
            return []
        recent = [
            Note(context.entry(message["role"], message["content"], date=turn.day), turn)
            for message, turn in _newest_messages(memory.unlearned, MAX_UNLEARNED_CHARS)
            if turn.id not in recalled
        ]
        if recent := recent + summaries:
            for_recent = max(room // 2, room - sum(len(fact.entry) for fact in facts))
            del recent[context.count_that_fit((note.entry for note in recent), for_recent) :]
        return [*fact_notes(memory, facts, room - _chars(recent)), *reversed(recent)]


def _halved(items: list[T], times: int) -> list[T]:
    return items[: len(items) >> times]


def _with_their_corrections(best: list[_Recalled], others: Iterable[PastTurn]) -> list[_Recalled]:
    """Oldest first, and only those whose corrections are shown too."""
    shown, kept = {turn.id for turn in others}, []
    # Latest first, since a turn's corrections come after it.
    for each in sorted(best, key=lambda each: each.turn.place, reverse=True):
        if each.corrections <= shown:
            shown.add(each.turn.pk)
            kept.append(each)
    return kept[::-1]


def _chars(notes: Sequence[Note]) -> int:
    return sum(len(note.entry) for note in notes)


def pins_of(memory: Memory) -> list[str]:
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
        if turn.output:
            sides.append(({"role": "assistant", "content": cut(turn.output, chars)}, turn))
        if turn.input:
            sides.append(({"role": "user", "content": cut(turn.input, chars)}, turn))
    return sides


def _choose_transcript(turns: Sequence[PastTurn]) -> list[_Line]:
    """Newest first."""
    sides = _newest_messages(turns, MAX_REPLAYED_CHARS)
    texts = [message["content"] for message, _ in sides]
    return sides[: context.count_that_fit(texts, MAX_TRANSCRIPT_CHARS)]


def _date_messages(days: Sequence[str], today: date) -> list[str]:
    """In the block, because a provider's cache needs the messages themselves to stay the same."""
    lines, last = [], 0
    for day, same in groupby(days):
        first, last = last + 1, last + len(list(same))
        if day and day != today.isoformat():
            lines.append(f"Messages {first} to {last} above are from {day}.\n")
    return lines


def _all_wanted(memory: Memory) -> Wanted:
    """The facts are those that bear on the message, then the latest, to fill the budget."""
    if not memory.buckets:
        return Wanted([], [], [])
    relevant = relevant_facts(memory)
    taken = set(map(id, relevant))
    latest = alternating([bucket.latest(memory.speaker) for bucket in memory.buckets])
    left = max(SMALL_BUDGET - sum(len(fact.entry) for fact in relevant), SMALL_BUDGET // 4)
    facts = [*relevant, *that_fit((fact for fact in latest if id(fact) not in taken), left)[::-1]]
    return Wanted(pins_of(memory), facts, summaries_of(memory))


def relevant_facts(memory: Memory) -> list[IndexedFact]:
    """Best first."""
    return list(alternating([[each.fact for each in its] for its in memory.relevant]))


def summaries_of(memory: Memory, before: datetime | None = None) -> list[Note]:
    """One for each thread, though a PAL's store and the profile may both have summarised it."""
    notes: dict[str, Note] = {}
    for bucket in memory.buckets:
        for thread_id, (entry, dated) in bucket.summaries.items():
            if before is None or dated < before:
                notes.setdefault(thread_id, Note(entry, bucket))
    return list(notes.values())


def fact_notes(memory: Memory, wanted: Iterable[IndexedFact], room: int) -> list[Note]:
    """Those that fit, oldest first, under any heading that they need."""
    heading = list(map(Note, _heading(memory)))
    facts = that_fit(wanted, room - _chars(heading))
    return [*heading, *[Note(fact.entry, fact) for fact in facts]] if facts else []


def _heading(memory: Memory) -> list[str]:
    if not any(bucket.shared and bucket.facts for bucket in memory.buckets):
        return []
    person = memory.speaker
    you = f"You are talking with participant {person}." if person else "Any may be someone else."
    return [f"A fact with a speaker is about that speaker alone. {you}\n"]
