"""Writing a JSON document while its arrays are still being read."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from reliant.lib import jsontext


def _has_generator(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    types = set(map(type, value.values()))
    return GeneratorType in types or (dict in types and any(map(_has_generator, value.values())))


def pieces(value: Any, gap: str = "") -> Iterator[str]:
    """A generator, alone or inside dicts, becomes an array. `gap` goes before each item."""
    if isinstance(value, GeneratorType):
        yield "["
        separator = gap
        for item in value:
            if _has_generator(item):
                yield separator
                yield from pieces(item, gap)
            else:
                yield separator + jsontext.dumps(item)
            separator = f",{gap}"
        yield "]"
    elif _has_generator(value):
        for index, (key, member) in enumerate(value.items()):
            yield f"{',' if index else '{'}{jsontext.dumps(key)}:"
            yield from pieces(member, gap)
        yield "}"
    else:
        yield jsontext.dumps(value)
