"""Which later turns may have outdated a turn, though they need share no word with a query."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from memory.ranking import Index, Meaning
from memory.ranking.changes import tells_of_change
from memory.search.turn_rows import Place, Row

# An output that is a map can have new keys without end.
MAX_FIELDS = 2000
MAX_CHANGES = 200
# How close in meaning a turn that tells of a change must be to the one that it may outdate.
SAME_SUBJECT = 0.25
# Without vectors nothing tells what such a turn is about, so the latest few are taken.
CHANGES_ON_TRUST = 2
_BYTES_PER_ENTRY = 300


class _Setting(NamedTuple):
    # A hash.
    value: int
    place: Place


class _Field(NamedTuple):
    latest: _Setting
    # The latest with another value than that.
    previous: _Setting | None
    times_set: int


class Needs(NamedTuple):
    """The ids of the later turns that one must not be shown without."""

    # They set one of its fields, or tell of a change on its subject.
    known: set[int]
    # They tell of a change, whose subject cannot be told.
    guessed: set[int]


class Corrections:
    """Told of a thread's turns in their order. It may be told of the last ones again."""

    def __init__(self) -> None:
        # By the hash of their path.
        self._fields: dict[int, _Field] = {}
        self._changes: dict[Place, None] = {}

    @property
    def size(self) -> int:
        return _BYTES_PER_ENTRY * (len(self._fields) + len(self._changes))

    def note(self, row: Row) -> None:
        place = row.place
        for path, value in _settings(row):
            latest, previous, times_set = self._fields.get(path, (None, None, 0))
            if latest and latest.value != value:
                previous = latest
            if latest or len(self._fields) < MAX_FIELDS:
                self._fields[path] = _Field(_Setting(value, place), previous, times_set + 1)
        if tells_of_change(row.input):
            self._changes[place] = None
        if len(self._changes) > MAX_CHANGES:
            del self._changes[next(iter(self._changes))]

    def of(self, rows: Sequence[Row], index: Index, meaning: Meaning | None) -> list[Needs]:
        changes = sorted(self._changes, reverse=True)
        ids, change_ids = [row.id for row in rows], [turn_id for _, turn_id in changes]
        likeness = index.likeness(ids, change_ids, meaning)
        found = []
        for row, its_likeness in zip(rows, likeness, strict=True):
            place = row.place
            later = [each for each in zip(changes, its_likeness, strict=True) if each[0] > place]
            alike = [at for at, how in later if how is not None and how >= SAME_SUBJECT]
            unknown = [at for at, how in later[:CHANGES_ON_TRUST] if how is None]
            known = [*self._by_fields(row, len(index)), *alike[:1]]
            found.append(Needs({at[1] for at in known if at > place}, {at[1] for at in unknown}))
        return found

    def _by_fields(self, row: Row, turns: int) -> Iterator[Place]:
        for path, value in _settings(row):
            if not (field := self._fields.get(path)):
                continue
            if field.latest.value != value:
                yield field.latest.place
            elif (
                field.previous and field.previous.place > row.place and field.times_set < turns / 2
            ):
                # The value has come back, or a model only repeated it: both turns show which. A
                # field that most turns set, such as a mood, goes back and forth anyway.
                yield from (field.previous.place, field.latest.place)


def _settings(row: Row) -> Iterator[tuple[int, int]]:
    return _fields(row.answer, ()) if row.is_json else iter(())


def _fields(value: Any, path: tuple[str, ...]) -> Iterator[tuple[int, int]]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _fields(member, (*path, key))
    elif value not in (None, "", []):
        yield hash(path), hash(repr(value))
