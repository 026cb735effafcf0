"""Chooses which turns of a thread go in front of a prompt."""

from collections.abc import Sequence
from typing import NamedTuple

from memory import context
from memory.models import Turn
from reliant import llm
from schemas.log import MemoryShown

# What a full window gives up for recalled turns, if there are any.
RECALL_ROOM = 8000


class PastTurn(NamedTuple):
    id: int
    input: str
    output: str


class _Recalled(NamedTuple):
    turn: Turn
    entry: str


def always_shown(window: Sequence[PastTurn]) -> Sequence[PastTurn]:
    """The end of the window, which recalled turns never displace. It has the latest turn."""
    entries = [context.turn_entry(turn.input, turn.output) for turn in reversed(window)]
    return window[-max(1, context.count_that_fit(entries, context.ROOM - RECALL_ROOM)) :]


class PromptWithHistory:
    def __init__(
        self, prompt: str, window: Sequence[PastTurn], relevant: Sequence[Turn] = ()
    ) -> None:
        """`window` is oldest first, and the oldest are the first to be left out.

        `relevant` is best first, and older than the turns that are `always_shown`.
        """
        self._prompt = prompt
        self._window = window
        self._entries = [context.turn_entry(turn.input, turn.output) for turn in window]
        self._recalled: list[_Recalled] = []
        if relevant:
            self._count = self._share_room(relevant)
        else:
            self._count = context.count_that_fit(reversed(self._entries))

    def _share_room(self, relevant: Sequence[Turn]) -> int:
        """Choose the recalled turns, and return how many of the window's fit beside them."""
        lengths = [len(entry) for entry in self._entries]
        room = max(context.ROOM - sum(lengths), min(RECALL_ROOM, context.ROOM - lengths[-1]))
        chosen: dict[int, _Recalled] = {}
        for turn in relevant:
            entry = context.turn_entry(turn.input, turn.output, turn.created_at.date().isoformat())
            if len(entry) <= room:
                chosen[turn.pk] = _Recalled(turn, entry)
                room -= len(entry)
        room, count = context.ROOM - sum(len(each.entry) for each in chosen.values()), 0
        for past, length in zip(reversed(self._window), reversed(lengths), strict=True):
            # A recalled turn that the window reaches after all is shown once, in the window.
            if same := chosen.pop(past.id, None):
                room += len(same.entry)
            if length > room:
                break
            room, count = room - length, count + 1
        self._recalled = list(chosen.values())
        return count

    def _kept(self, level: int) -> tuple[int, list[_Recalled]]:
        """Where in the window the shown turns begin, and the recalled turns, oldest first."""
        best = self._recalled[: len(self._recalled) >> level]
        first = len(self._window) - (self._count >> level)
        return first, sorted(best, key=lambda each: each.turn.place)

    def render(self, level: int) -> list[llm.Message] | None:
        if level > max(self._count, len(self._recalled)).bit_length():
            return None
        first, recalled = self._kept(level)
        entries = [each.entry for each in recalled] + self._entries[first:]
        return [{"role": "user", "content": context.with_block(entries, self._prompt)}]

    def shown(self, level: int) -> MemoryShown:
        first, kept = self._kept(level)
        recalled = [each.turn.pk for each in kept]
        return {
            "injected": [turn.id for turn in self._window[first:]],
            "recalled": recalled,
            "omitted": sum(turn.id not in recalled for turn in self._window[:first]),
        }
