"""How a fault in a definition or a value is put into words."""

from collections.abc import Iterable

from reliant.lib.text import storable

MAX_PATH_CHARACTERS = 200
MAX_REASON_CHARACTERS = 300

Path = tuple[str | int, ...]


def shorten(text: str, limit: int) -> str:
    """Drop the middle: libraries quote the value first and say what is wrong with it last."""
    if len(text) <= limit:
        return text
    head = limit // 2
    return f"{text[:head]}…{text[head + 1 - limit :]}"


def pointer(path: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def describe(path: Iterable[str | int], reason: str) -> str:
    where = shorten(pointer(path), MAX_PATH_CHARACTERS) or "(root)"
    return storable(f"{where}: {shorten(reason, MAX_REASON_CHARACTERS)}")


class BadDefinition(ValueError):
    """`path` is a JSON Pointer to the fault, empty when it is the definition as a whole."""

    def __init__(self, steps: Iterable[str | int], reason: str) -> None:
        self.steps = tuple(steps)
        self.reason = reason
        self.path = pointer(self.steps)
        super().__init__(describe(self.steps, reason))

    def __reduce__(self) -> tuple[type["BadDefinition"], tuple[Path, str]]:
        return BadDefinition, (self.steps, self.reason)
