"""What every format's reader is given, and what it yields."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple
from unicodedata import normalize

from django.utils import timezone
from rest_framework.serializers import Field, ValidationError

from memory.serializers import PastTime
from reliant.lib.dates import parse_time
from reliant.lib.json_documents import is_array
from reliant.lib.text import storable
from reliant.projects.errors import Refusal
from reliant.projects.fields import Identifier

_TIME, _IDENTIFIER = PastTime(), Identifier()


class Exchange(NamedTuple):
    """What a person said, and the answer. Either may be empty."""

    person: str
    said: str
    answer: str
    at: datetime | None
    # The same in every export that holds it.
    identity: str
    # Of its first message, if that has one.
    message_id: str


class Statement(NamedTuple):
    """A fact about a person."""

    person: str
    text: str
    # Its id where it comes from, if it has one.
    source_id: str
    said_at: datetime | None
    created_at: datetime | None
    retired_at: datetime | None


@lru_cache(maxsize=1000)
def plain(name: str) -> str:
    """Clients spell one field as `user_id`, `userId` or `UserID`, and `uuid` as `uuid_`."""
    return "".join(filter(str.isalnum, normalize("NFKC", name))).lower()


class Record:
    """An object in a file. Whatever is wrong with it is refused with its place."""

    def __init__(self, value: Any, place: str) -> None:
        self.place = place
        if not isinstance(value, dict):
            raise self.fault("Must be an object.")
        self.members: dict[str, Any] = value
        self._values = {plain(name): member for name, member in value.items()}

    def fault(self, problem: str) -> Refusal:
        return Refusal(f"{self.place}: {problem}")

    def has(self, *names: str) -> bool:
        return any(plain(name) in self._values for name in names)

    def get(self, name: str) -> Any:
        return self._values.get(plain(name))

    def text(self, name: str) -> str:
        value = self.get(name)
        if value is not None and not isinstance(value, str):
            raise self.fault(f"{name} must be a string.")
        return storable(value or "")

    def word(self, name: str) -> str:
        """One of a format's own words, such as a role."""
        return self.text(name).strip().lower()

    def id(self, *names: str) -> str:
        return self._first(_IDENTIFIER, names) or ""

    def time(self, *names: str) -> datetime | None:
        moment: datetime | None = self._first(_TIME, names)
        return moment

    def _first(self, kind: "Field[Any, Any, Any, Any]", names: Iterable[str]) -> Any:
        for name in names:
            if (value := self.get(name)) not in (None, ""):
                try:
                    return kind.run_validation(value)
                except ValidationError as error:
                    raise self.fault(f"{name}: {' '.join(map(str, error.detail))}") from None
        return None

    def part(self, name: str) -> "Record":
        return Record(self.get(name) or {}, f"{self.place}, {name}")

    def items(self, name: str) -> Iterable[Any]:
        items = self.get(name)
        if items is not None and not is_array(items):
            raise self.fault(f"{name} must be a list.")
        return items or []

    def each(self, name: str) -> Iterator["Record"]:
        return records_in(self.items(name), f"{self.place}, {name}")

    def listed(self, *names: str) -> Iterable["Record"]:
        """A page's records, under the first of these names that it has. With none, it is one."""
        name = next(filter(self.has, names), None)
        return self.each(name) if name else [self]


def records_in(value: Any, place: str) -> Iterator[Record]:
    """An object, or those of a list, or of a list of pages."""
    if not is_array(value):
        yield Record(value, place)
        return
    for position, item in enumerate(value):
        yield from records_in(item, f"{place}[{position}]")


@dataclass
class Reading:
    """The files of one import, and what the user must be told about them."""

    # Each JSON value, with its place.
    documents: Iterable[tuple[Any, str]]
    # For records that name nobody.
    end_user_id: str = ""
    # How many of each kind of thing were left out.
    skipped: Counter[str] = field(default_factory=Counter)
    # Turns that are left out because the project has them.
    present: int = 0
    notes: set[str] = field(default_factory=set)
    # People whose export says that they have turned memory off.
    opted_out: set[str] = field(default_factory=set)
    # Some record was given to `end_user_id` because it names nobody.
    has_unnamed: bool = False

    def files(self) -> Iterator[Iterator[tuple[Any, str]]]:
        """The documents of each file in turn."""
        for _, its in groupby(self.documents, lambda each: each[1].partition(", record ")[0]):
            yield its

    def records(self) -> Iterator[Record]:
        for value, place in self.documents:
            yield from records_in(value, place)

    def person(self, named: str, place: str) -> str:
        if not (named or self.end_user_id):
            raise Refusal(f"{place} names no person. Say whose it is with --end-user-id ID.")
        if named and self.end_user_id not in ("", named):
            self.notes.add("Records that name a person stay that person's, despite --end-user-id.")
        self.has_unnamed |= not named
        return named or self.end_user_id

    def ended(self, record: Record, name: str) -> datetime | None:
        """The time at which a fact stops being true, if that has come."""
        if not record.get(name):
            return None
        try:
            end = parse_time(record.get(name))
        except ValueError as error:
            raise record.fault(f"{name}: {error}") from None
        if end <= timezone.now():
            return end
        self.notes.add(f"Facts whose {name} is still ahead will not expire here.")
        return None
