"""Chooses which turns of a thread go in front of a prompt."""

from collections.abc import Sequence
from typing import NamedTuple

from memory import context
from schemas.attempts import Prompt
from schemas.log import MemoryShown


class PastTurn(NamedTuple):
    id: int
    input: str
    output: str


class PromptWithHistory(Prompt):
    def __init__(self, prompt: str, window: Sequence[PastTurn]) -> None:
        """`window` is oldest first, and the oldest are the first to be left out."""
        self._prompt = prompt
        self._window = window
        self._entries = [context.turn_entry(turn.input, turn.output) for turn in window]
        self._keep(context.count_that_fit(reversed(self._entries)))

    def _keep(self, count: int) -> None:
        self._omitted = len(self._window) - count
        self.text = context.with_block(self._entries[self._omitted :], self._prompt)

    def shorten(self) -> bool:
        shown = len(self._window) - self._omitted
        self._keep(shown // 2)
        return shown > 0

    @property
    def shown(self) -> MemoryShown:
        injected = [turn.id for turn in self._window[self._omitted :]]
        return {"injected": injected, "recalled": [], "omitted": self._omitted}
