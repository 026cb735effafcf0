"""Keeps the start of a conversation's prompt the same, since a provider caches by prefix.

So memory comes in two blocks: a stable one ahead of the transcript, and a small one that changes.
"""

from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from memory import context
from memory.prompt import (
    MAX_REPLAYED_CHARS,
    MAX_TRANSCRIPT_CHARS,
    Memory,
    Note,
    PastTurn,
    Prompt,
    Wanted,
    fact_notes,
    pins_of,
    relevant_facts,
    summaries_of,
)
from memory.search.buckets import SMALL_BUDGET, IndexedFact, alternating, that_fit
from memory.shortening import with_best_match_longer, with_short_turns
from reliant import llm
from reliant.llm import wire
from schemas.log import MemoryShown

# For the block that differs from call to call, which is paid for in full each time.
CHANGING_ROOM = 3500
MAX_REPLAYED_TURNS = 50
# A transcript is never shortened below this for the cache's sake, unless the model takes marks.
# There, one that slid at every call would be written to the cache each time, at a higher price.
_FEWEST_TURNS = 5
# About the shortest prefix that a provider caches.
_WORTH_CACHING_CHARS = 2000
# Around the two messages of a turn that is not learned yet.
_TAG_CHARS = len(context.entry("assistant", "", date="YYYY-MM-DD")) * 2


def in_steps(
    turns: Sequence[PastTurn], turn_count: int, model: llm.ModelRef | None
) -> Sequence[PastTurn]:
    """The latest of a thread's turns, from a start that stays put for many calls.

    Of the starts that fill at least half the room, this takes the roundest in binary.
    """
    chars = MAX_REPLAYED_CHARS
    # The length of the latest turn, of the latest two, and so on.
    lengths = list(accumulate(len(t.input[:chars]) + len(t.output[:chars]) for t in turns[::-1]))
    most = bisect(lengths, MAX_TRANSCRIPT_CHARS)
    half = bisect(lengths, MAX_TRANSCRIPT_CHARS // 2) + 1
    fewest = min(half if _takes_marks(model) else max(half, _FEWEST_TURNS), MAX_REPLAYED_TURNS // 2)
    if most >= turn_count or most <= fewest:
        # The reply of one more may fit.
        return turns[-most - 1 :]
    start = max(range(turn_count - most, turn_count - fewest + 1), key=lambda n: n & -n)
    return turns[start - turn_count :]


def _takes_marks(model: llm.ModelRef | None) -> bool:
    return model is not None and wire.takes_cache_marks(model)


class _Split(NamedTuple):
    pins: list[str]
    stable: list[Note]
    changing: Wanted

    @property
    def entries(self) -> list[str]:
        """Of the stable block."""
        return [*self.pins, *[note.entry for note in self.stable]]


def _split(memory: Memory, *, with_summaries: bool) -> _Split:
    """The pins, the latest facts and the summaries are stable.

    What was learned since the transcript began is not yet. It waits for the transcript to drop,
    when the provider has to cache everything again anyway.
    """
    began = memory.transcript_began
    latest = settled = _latest(bucket.latest(memory.speaker) for bucket in memory.buckets)
    if new := [fact for fact in reversed(latest) if began and fact.stored_at >= began]:
        settled = _latest(
            (fact for fact in bucket.latest(memory.speaker) if began and fact.stored_at < began)
            for bucket in memory.buckets
        )
    stable = fact_notes(memory, settled, context.ROOM)
    summaries = []
    if with_summaries:
        stable += reversed(summaries_of(memory, began))
        summaries = summaries_of(memory)
    apart = {note.entry for note in stable}
    changing = Wanted(
        [],
        [fact for fact in (*relevant_facts(memory), *new) if fact.entry not in apart],
        [note for note in summaries if note.entry not in apart],
    )
    return _Split(pins_of(memory), stable, changing)


def _latest(by_bucket: Iterable[Iterable[IndexedFact]]) -> list[IndexedFact]:
    return that_fit(alternating(list(by_bucket)), SMALL_BUDGET)


class Parts(NamedTuple):
    """Two whole blocks. Either is empty if it would hold nothing."""

    # It changes only with the store or the day.
    stable: str
    # What else bears on this message.
    changing: str
    shown: MemoryShown


def in_parts(memory: Memory) -> Parts:
    """For a caller with its own transcript, which goes between the two."""
    split = _split(memory, with_summaries=False)
    rest = Prompt(with_short_turns(memory, CHANGING_ROOM), "", CHANGING_ROOM, split.changing)
    stable, changing = split.entries, rest.entries()
    if first := stable or changing:
        first.append(context.TODAY.format(memory.today))
    return Parts(context.with_block(stable, ""), context.with_block(changing, ""), rest.shown(0))


class Layout(NamedTuple):
    render: llm.Render
    # At level 0: what the last message is built from, and the stable block's notes.
    prompt: Prompt
    stable: Sequence[Note] = ()


def lay_out(memory: Memory, said: str, model: llm.ModelRef | None) -> Layout:
    """In two blocks if the model takes cache marks, unless there is too little to gain."""
    if not (_takes_marks(model) and _is_large(memory)):
        whole = Prompt(memory, said)
        return Layout(whole.render, whole)
    split = _split(memory, with_summaries=True)
    if entries := split.entries:
        entries.append(context.TODAY.format(memory.today))
    stable = context.with_block(entries, "")
    short, added = with_best_match_longer(memory, CHANGING_ROOM)
    # Nothing stands in for these turns until they are learned, which is soon.
    added += sum(len(turn.input) + len(turn.output) + _TAG_CHARS for turn in memory.unlearned)
    room = min(CHANGING_ROOM + added, context.ROOM - len(stable))
    rest = Prompt(short, "", room, split.changing)

    def render(level: int) -> list[llm.Message] | None:
        if level:
            # The context was too long, so the stable part has to shrink too.
            return Prompt(memory, said).render(level)
        *transcript, last = rest.render(0) or []
        return _around(transcript, said, stable, last["content"])

    return Layout(render, rest, split.stable)


def _around(
    messages: list[llm.Message], said: str, stable: str, changing: str
) -> list[llm.Message]:
    """In the relay's order: the stable block, the transcript, the message, the changing block."""
    new: llm.Message = {"role": "user", "content": f"{said}\n\n{changing}" if changing else said}
    # A longer one is replayed cut, so the transcript keeps the mark.
    if len(said) <= MAX_REPLAYED_CHARS:
        new["cache_chars"] = len(said)
        if messages:
            messages[-1]["cache"] = False
    first, *others = *messages, new
    if stable:
        first = first | {"content": stable + first["content"], "cache_chars": len(stable)}
    return [first, *others]


def _is_large(memory: Memory) -> bool:
    chars = sum(bucket.chars + sum(map(len, bucket.pins)) for bucket in memory.buckets)
    chars += sum(len(turn.input) + len(turn.output) for turn in memory.transcript)
    return chars >= _WORTH_CACHING_CHARS or bool(memory.recalled)
