"""Keeps the start of a conversation's prompt the same, since a provider caches by prefix."""

from collections.abc import Sequence

from memory import context
from memory.cutting import cut
from memory.prompt import MAX_REPLAYED_CHARS, MAX_TRANSCRIPT_CHARS, PastTurn

MAX_REPLAYED_TURNS = 50
# A transcript is never shortened below this for the cache's sake.
_FEWEST_TURNS = 5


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
