"""Reads JSON of any size in little memory, by keeping its long arrays in a temporary file."""

import io
import pickle
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from tempfile import TemporaryFile
from typing import IO, Any

import ijson

from reliant.lib.jsontext import MAX_DEPTH, InvalidJSON

# Of one string, and of one object apart from its long arrays.
MAX_HELD_CHARS = 32 * 1024 * 1024
PAGE_CHARS = 256 * 1024
# What a value is taken to cost besides its text.
_VALUE_CHARS = 16
_TOO_LARGE = f"one record has more than {MAX_HELD_CHARS:,} characters"

# An escaped backslash, a whole emoji, or half of one.
_ESCAPE = re.compile(r"\\(?:\\|u[dD][89abAB]..\\u[dD][c-fC-F]..|(u[dD][89a-fA-F]\w\w))")
_ESCAPE_CHARS = 12


@dataclass
class LongArray:
    """Stands for a list, and can be iterated until the next document is read."""

    file: IO[bytes]
    pages: list[int] = field(default_factory=list)

    def add(self, items: list[Any]) -> None:
        self.pages.append(self.file.seek(0, io.SEEK_END))
        _Writer(self.file).dump(items)

    def __iter__(self) -> Iterator[Any]:
        for start in self.pages:
            self.file.seek(start)
            yield from _Reader(self.file).load()


class _Writer(pickle.Pickler):
    def persistent_id(self, obj: Any) -> list[int] | None:
        return obj.pages if type(obj) is LongArray else None


class _Reader(pickle.Unpickler):
    """Reads only what `_Writer` wrote, from a file that has no name."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.file = file

    def persistent_load(self, pid: Any) -> LongArray:
        return LongArray(self.file, pid)


def is_array(value: Any) -> bool:
    return isinstance(value, list | LongArray)


def _mended(text: str, *, is_last: bool) -> tuple[str, str]:
    """With U+FFFD for half an emoji, which chat exports hold and the parser misreads.

    The second part may be the start of an escape, and waits for more text.
    """
    limit = end = len(text) if is_last else max(0, len(text) - _ESCAPE_CHARS)

    def mend(escape: re.Match[str]) -> str:
        nonlocal end
        if escape.start() >= limit:
            return escape[0]
        end = max(end, escape.end())
        return r"\ufffd" if escape[1] else escape[0]

    text = _ESCAPE.sub(mend, text)
    return text[:end], text[end:]


class _Document:
    def __init__(self, file: IO[bytes], spare: IO[bytes], progress: Callable[[int], object]):
        self.text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        self.spare, self.progress = spare, progress
        self.held = self.unparsed = 0
        self.rest = ""
        self.events = ijson.basic_parse(self, multiple_values=True)

    def read(self, size: int) -> bytes:
        more = self.text.read(size)
        text, self.rest = _mended(self.rest + more, is_last=len(more) < size)
        data = text.encode()
        self.unparsed += len(data)
        if self.unparsed > MAX_HELD_CHARS:
            raise InvalidJSON(_TOO_LARGE)
        self.progress(len(data))
        return data

    def next_event(self) -> tuple[str, Any]:
        event: tuple[str, Any] = next(self.events)
        self.unparsed = 0
        self.held += _VALUE_CHARS + (len(event[1]) if type(event[1]) is str else 0)
        if self.held > MAX_HELD_CHARS:
            raise InvalidJSON(_TOO_LARGE)
        return event

    def value(self, event: tuple[str, Any], depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise InvalidJSON(f"it is nested more than {MAX_DEPTH} levels deep")
        if event[0] == "start_array":
            return self.array(depth + 1)
        if event[0] != "start_map":
            return float(event[1]) if type(event[1]) is Decimal else event[1]
        members = {}
        while (key := self.next_event())[0] != "end_map":
            if key[1] in members:
                raise InvalidJSON(f"the key {key[1][:80]!r} appears twice in one object")
            members[key[1]] = self.value(self.next_event(), depth + 1)
        return members

    def array(self, depth: int) -> list[Any] | LongArray:
        items, long, held_before = [], LongArray(self.spare), self.held
        while (event := self.next_event())[0] != "end_array":
            items.append(self.value(event, depth))
            if self.held - held_before > PAGE_CHARS:
                long.add(items)
                items, self.held = [], held_before
        if not long.pages:
            return items
        long.add(items)
        self.held = held_before
        return long


def documents(file: IO[bytes], progress: Callable[[int], object]) -> Iterator[Any]:
    """A file's one value, or each of several, as in JSON Lines. Raises `InvalidJSON`."""
    with TemporaryFile() as spare:
        document = _Document(file, spare, progress)
        try:
            for event in document.events:
                document.held = document.unparsed = 0
                yield document.value(event)
                spare.truncate(0)
        except UnicodeDecodeError:
            raise InvalidJSON("it is not UTF-8 text. Save it with the UTF-8 encoding") from None
        except ijson.JSONError as error:
            [words] = error.args
            words = words.decode(errors="replace") if isinstance(words, bytes) else str(words)
            problem, near, *_ = [*words.splitlines(), "", ""]
            raise InvalidJSON(f"{problem.rstrip('.')}, near {near.strip()!r}") from None
        finally:
            if not file.closed:
                document.text.detach()  # Or the wrapper would close the caller's file.


def first_names(start: bytes) -> set[str]:
    """The members of the first value, which may be cut short, as paths: `results.item.id`."""
    text, names = _mended(start.decode("utf-8-sig", "replace"), is_last=True)[0], set()
    with suppress(ijson.JSONError):
        for path, event, name in ijson.parse(io.BytesIO(text.encode()), buf_size=256):
            if event == "map_key":
                names.add(f"{path}.{name}".lstrip("."))
            elif path.count(".") > MAX_DEPTH or (not path and event.startswith("end_")):
                break
    return names
