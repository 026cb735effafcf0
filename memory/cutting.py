"""Fits a turn into what may be stored."""

MAX_TURN_CHARS = 4000
CUT_MARK = "…[truncated]"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - len(CUT_MARK)] + CUT_MARK


def cut_turn(said: str, answered: str) -> tuple[str, str]:
    """Either side may use what the other leaves, and keeps at least half."""
    said = cut(said, max(MAX_TURN_CHARS // 2, MAX_TURN_CHARS - len(answered)))
    return said, cut(answered, MAX_TURN_CHARS - len(said))
