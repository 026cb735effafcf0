"""Keeps the start of a conversation's prompt the same, since a provider caches by prefix."""

from collections.abc import Sequence

from memory import context
from memory.cutting import cut
from memory.prompt import MAX_REPLAYED_CHARS, MAX_TRANSCRIPT_CHARS, Memory, PastTurn, Prompt, split
from reliant import llm

MAX_REPLAYED_TURNS = 50
# A transcript is never shortened below this for the cache's sake.
_FEWEST_TURNS = 5
# About the shortest prefix that a provider caches.
_WORTH_CACHING_CHARS = 4000


def in_steps(turns: Sequence[PastTurn], turn_count: int) -> Sequence[PastTurn]:
    """The latest of a thread's turns, from a start that stays put for many calls.

    Of the starts that fill at least half the room, this takes the roundest in binary.
    """
    texts = [
        cut(turn.input, MAX_REPLAYED_CHARS) + cut(turn.output, MAX_REPLAYED_CHARS)
        for turn in reversed(turns)
    ]
    most = context.count_that_fit(texts, MAX_TRANSCRIPT_CHARS)
    half = context.count_that_fit(texts, MAX_TRANSCRIPT_CHARS // 2) + 1
    fewest = max(_FEWEST_TURNS, min(half, MAX_REPLAYED_TURNS // 2))
    if most >= turn_count or most <= fewest:
        return turns
    start = max(range(turn_count - most, turn_count - fewest + 1), key=lambda n: n & -n)
    return turns[start - turn_count :]


def for_cache(memory: Memory, said: str) -> llm.Render:
    """As `Prompt.render`, but with the stable part of memory ahead of a long transcript."""
    if sum(len(turn.input) + len(turn.output) for turn in memory.transcript) < _WORTH_CACHING_CHARS:
        return Prompt(memory, said).render
    stable, others = split(memory)
    stable += [entry for bucket in memory.buckets for entry in reversed(bucket.summaries)]
    if stable:
        stable.append(context.TODAY.format(memory.today))

    def render(level: int) -> list[llm.Message] | None:
        if level:
            # The context was too long, so the stable part has to shrink too.
            return Prompt(memory, said).render(level)
        if messages := Prompt(others, said).render(0):
            first = messages[0]
            messages[0] = first | {"content": context.with_block(stable, first["content"])}
        return messages

    return render
