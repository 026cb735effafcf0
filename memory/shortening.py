"""Cuts turns for a small block, so that one long turn does not keep out all the others."""

from copy import copy
from dataclasses import replace

from memory.cutting import cut, cut_turn
from memory.prompt import Memory, PastTurn
from memory.search.turns import Recalled


def with_short_turns(memory: Memory, room: int) -> Memory:
    chars = _chars_a_side(room)

    def short(turn: PastTurn) -> PastTurn:
        return turn._replace(input=cut(turn.input, chars), output=cut(turn.output, chars))

    window, unlearned = list(map(short, memory.window)), list(map(short, memory.unlearned))
    recalled = [_short(each, chars) for each in memory.recalled]
    return replace(memory, window=window, unlearned=unlearned, recalled=recalled)


def with_best_match_longer(memory: Memory, room: int) -> tuple[Memory, int]:
    """Only recalled turns are cut, and the best of them little. With the room that this adds."""
    if not memory.recalled:
        return memory, 0
    chars = _chars_a_side(room)
    best = max(memory.recalled, key=lambda each: each.hit.score if each.hit else 0)
    said, answered = cut_turn(best.turn.input, best.turn.output)
    recalled = [
        _reworded(each, said, answered) if each is best else _short(each, chars)
        for each in memory.recalled
    ]
    return replace(memory, recalled=recalled), max(len(said) + len(answered) - chars, 0)


def _chars_a_side(room: int) -> int:
    return max(room // 6, 100)


def _short(recalled: Recalled, chars: int) -> Recalled:
    return _reworded(recalled, cut(recalled.turn.input, chars), cut(recalled.turn.output, chars))


def _reworded(recalled: Recalled, said: str, answered: str) -> Recalled:
    if (said, answered) == (recalled.turn.input, recalled.turn.output):
        return recalled
    turn = copy(recalled.turn)
    turn.input, turn.output = said, answered
    return recalled._replace(turn=turn)
