"""Fits a turn into what may be stored."""

from typing import Any, NamedTuple

from reliant.lib import jsontext

MAX_TURN_CHARS = 4000
CUT_MARK = "…[truncated]"


class CutTurn(NamedTuple):
    input: str
    output: str
    truncated: bool
    output_truncated: bool


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - len(CUT_MARK)] + CUT_MARK


def cut_turn(prompt: str, output: Any) -> CutTurn:
    """Either side may use what the other leaves, and keeps at least half."""
    output_text = jsontext.dumps(output)
    kept_input = cut(prompt, max(MAX_TURN_CHARS // 2, MAX_TURN_CHARS - len(output_text)))
    room = MAX_TURN_CHARS - len(kept_input)
    return CutTurn(
        kept_input,
        cut(output_text, room),
        truncated=len(prompt) + len(output_text) > MAX_TURN_CHARS,
        output_truncated=len(output_text) > room,
    )
