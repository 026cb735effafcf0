"""Writing a JSON document while its arrays are still being read."""

from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from reliant.lib import jsontext


def _has_generator(value: Any) -> bool:
    return isinstance(value, dict) and GeneratorType in map(type, value.values())


def pieces(value: Any) -> Iterator[str]:
    """A generator, alone or as a member of a dict, becomes an array with an item to a line."""
    if isinstance(value, GeneratorType):
        yield "["
        separator = "\n"
        for item in value:
            if _has_generator(item):
                yield separator
                yield from pieces(item)
            else:
                yield separator + jsontext.dumps(item)
            separator = ",\n"
        yield "]"
    elif _has_generator(value):
        for index, (key, member) in enumerate(value.items()):
            yield f"{',' if index else '{'}{jsontext.dumps(key)}:"
            yield from pieces(member)
        yield "}"
    else:
        yield jsontext.dumps(value)
