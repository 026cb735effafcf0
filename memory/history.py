"""Chooses which turns of a thread go in front of a prompt."""

from collections.abc import Sequence
from typing import NamedTuple

from memory import context
from memory.models import Turn
from schemas.attempts import Prompt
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


class PromptWithHistory(Prompt):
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
            self._keep(self._share_room(relevant))
        else:
            self._keep(context.count_that_fit(reversed(self._entries)))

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

    def _keep(self, count: int) -> None:
        self._first = len(self._window) - count
        recalled = [each.entry for each in self._recalled_in_order()]
        self.text = context.with_block(recalled + self._entries[self._first :], self._prompt)

    def _recalled_in_order(self) -> list[_Recalled]:
        return sorted(self._recalled, key=lambda each: each.turn.place)

    def shorten(self) -> bool:
        shown, recalled = len(self._window) - self._first, len(self._recalled)
        del self._recalled[recalled // 2 :]
        self._keep(shown // 2)
        return shown + recalled > 0

    @property
    def shown(self) -> MemoryShown:
        recalled = [each.turn.pk for each in self._recalled_in_order()]
        return {
            "injected": [turn.id for turn in self._window[self._first :]],
            "recalled": recalled,
            "omitted": sum(turn.id not in recalled for turn in self._window[: self._first]),
        }
