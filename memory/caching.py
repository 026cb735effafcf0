"""Keeps the start of a conversation's prompt the same, since a provider caches by prefix."""

from collections.abc import Sequence
from typing import NamedTuple

from memory import context
from memory.cutting import cut
from memory.prompt import (
    MAX_REPLAYED_CHARS,
    MAX_TRANSCRIPT_CHARS,
    Memory,
    PastTurn,
    Prompt,
    split,
    summaries,
)
from reliant import llm
from reliant.llm import wire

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


class Layout(NamedTuple):
    render: llm.Render
    # What the last message is built from at level 0.
    memory: Memory
    prompt: Prompt


def lay_out(memory: Memory, said: str, model: llm.ModelRef | None) -> Layout:
    """If the model takes cache marks, the stable part of memory goes ahead of a long transcript."""
    chars = sum(len(turn.input) + len(turn.output) for turn in memory.transcript)
    if chars < _WORTH_CACHING_CHARS or not (model and wire.takes_cache_marks(model)):
        whole = Prompt(memory, said)
        return Layout(whole.render, memory, whole)
    stable, others = split(memory)
    rest = Prompt(others, said)
    stable += [note.entry for note in reversed(summaries(memory))]
    if stable:
        stable.append(context.TODAY.format(memory.today))

    def render(level: int) -> list[llm.Message] | None:
        if level:
            # The context was too long, so the stable part has to shrink too.
            return Prompt(memory, said).render(level)
        if messages := rest.render(0):
            first = messages[0]
            messages[0] = first | {"content": context.with_block(stable, first["content"])}
        return messages

    return Layout(render, others, rest)
