"""The text by which a JSON value can be found."""

from collections.abc import Iterator

import regex

_KEY_BREAK = regex.compile(r"_|(?<=\p{Ll})(?=\p{Lu})")


def searchable_text(value: object) -> str:
    """The strings and numbers of a JSON value, each after the words of its key.

    A key is often the only name that a value has: "phone" must find `{"phone": "555 0100"}`.
    Keys of null and empty values are left out, since a schema repeats them in every output.
    """
    return "\n".join(_lines(value))


def statement(value: object) -> str:
    """The same for an embedding model. The key of an only field, such as "reply", is left out."""
    if isinstance(value, dict) and len(value) == 1:
        [member] = value.values()
        if isinstance(member, str):
            return member
    return searchable_text(value)


def _lines(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            lines = list(_lines(member))
            if lines or isinstance(member, bool):
                yield _KEY_BREAK.sub(" ", key)
                yield from lines
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield str(value)
