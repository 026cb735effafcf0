"""Checks and cuts the turns of one import, and keeps them in a temporary database of its own.

So memory stays flat, and the real database is untouched until the last record has passed.

Each turn gets a key that is the same whenever the same history is imported. It is made of the
turn's text and date or, without a date, of its text and that of every turn before it. Dated turns
that agree are numbered, so that what was said twice is kept twice.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from django.utils import timezone

from memory.recorder import validated_turn
from reliant.lib import jsontext, sql
from reliant.lib.ids import digest
from reliant.projects.errors import Invalid
from schemas.task import compiled
from schemas.validation import Validator
from schemas.versions import find_version

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE people (identifier TEXT PRIMARY KEY, person INTEGER) WITHOUT ROWID;
CREATE TABLE threads (
    id INTEGER PRIMARY KEY, identifier TEXT, schema INTEGER, external_id TEXT,
    UNIQUE (identifier, schema, external_id)
);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, thread INTEGER, digest INTEGER, dated INTEGER, row TEXT
);
CREATE TABLE keys (thread INTEGER, turn INTEGER, key INTEGER, PRIMARY KEY (thread, turn))
WITHOUT ROWID;
"""
_ADD_THREAD = """
INSERT INTO threads (identifier, schema, external_id) VALUES (?, ?, ?)
ON CONFLICT DO UPDATE SET schema = schema RETURNING id
"""
# Digests have 60 bits, so no sum overflows. Halving one tells "a then b" from "b then a".
_MAKE_KEYS = """
WITH based AS (
    SELECT thread, id, digest + iif(dated, 0, lag(digest, 1, 0) OVER in_order / 2) AS base
    FROM turns WINDOW in_order AS (PARTITION BY thread ORDER BY id)
)
INSERT INTO keys
SELECT thread, id, base + row_number() OVER (PARTITION BY thread, base ORDER BY id) FROM based
"""
# Two imports make people in one order, and lock them by id as every writer does: no deadlock.
_NEW_PEOPLE = """
SELECT identifier FROM people WHERE person IS NULL AND identifier > ? ORDER BY identifier LIMIT ?
"""
_THREADS = """
SELECT id, coalesce(person, 0), schema, external_id,
    id IN (SELECT thread FROM turns WHERE NOT dated)
FROM threads JOIN people USING (identifier) ORDER BY person
"""
_TURNS = """
SELECT key, dated, row FROM keys JOIN turns ON turns.id = turn WHERE keys.thread = ? ORDER BY turn
"""
_FIND_PERSON = (
    "SELECT id FROM projects_enduser WHERE project_id = %(project)s AND digest = %(digest)s"
)

_canonical = json.JSONEncoder(sort_keys=True).encode


class StagedThread(NamedTuple):
    id: int
    # 0 if they were erased before they could be resolved.
    person: int
    schema_pk: int
    external_id: str
    has_undated: bool


class StagedTurn(NamedTuple):
    # Made from its text and date, and from those of every turn before it.
    history: int
    # What it is stored under: `history` or, if it is dated, a key made from this turn alone.
    key: int
    dated: bool
    # A JSON array: a `CutTurn`, then the time in UTC.
    row: str


def short_hash(text: str) -> int:
    return int(digest(text)[:15], 16)


class Staging:
    def __init__(self, project_id: int) -> None:
        self.project_id = project_id
        self.started_at = timezone.now()
        self.turn_count = self.truncated_count = 0
        # With no name, SQLite makes a file that no other process can open, and that never stays.
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._schemas: dict[str, tuple[int, Validator]] = {}
        self._thread = lru_cache(maxsize=1000)(self._add_thread)

    def close(self) -> None:
        self._database.close()
        self._thread.cache_clear()

    def add(self, fields: Mapping[str, Any]) -> None:
        """Take a validated `ImportRequest` or `ImportLine`. Raises `Invalid` for a bad output."""
        schema_pk, validator = self._schema(fields["schema_id"])
        turns = fields.get("turns", [fields])
        for position, turn in enumerate(turns):
            if errors := validator.errors(turn["output"]):
                place = f"turns[{position}].output" if "turns" in fields else "output"
                raise Invalid(place, f"Does not satisfy the schema: {'; '.join(errors[:5])}")
        for turn in turns:
            thread = self._thread(fields["end_user_id"], schema_pk, fields["external_id"] or "")
            self._add_turn(thread, turn)

    def _schema(self, schema_id: str) -> tuple[int, Validator]:
        if schema_id not in self._schemas:
            version = find_version(self.project_id, schema_id)
            self._schemas[schema_id] = version.schema_id, compiled(version.pk)[1].validator
            sql.release_connection()
        return self._schemas[schema_id]

    def _add_thread(self, identifier: str, schema_pk: int, external_id: str) -> int:
        # A person is looked up once, so that an erasure from here on holds.
        if self._database.execute(
            "INSERT OR IGNORE INTO people VALUES (?, NULL)", [identifier]
        ).rowcount:
            names = {"project": self.project_id, "digest": digest(identifier)}
            for (person,) in sql.fetch(_FIND_PERSON, names):
                self.resolve(identifier, person)
        rows = self._database.execute(_ADD_THREAD, [identifier, schema_pk, external_id]).fetchall()
        return int(rows[0][0])

    def _add_turn(self, thread: int, turn: Mapping[str, Any]) -> None:
        said, output, date = turn["input"], turn["output"], turn["created_at"]
        new = validated_turn(said, output)
        cut = new.input, new.output, new.truncated, new.output_truncated
        # Never later than now, or it would come after the calls that follow the import.
        said_at = min(date or self.started_at, self.started_at).replace(tzinfo=None)
        content = short_hash(_canonical([said, output, date and date.timestamp()]))
        self._database.execute(
            "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?)",
            [thread, content, date is not None, jsontext.dumps([*cut, str(said_at)])],
        )
        self.turn_count += 1
        self.truncated_count += new.truncated

    def seal(self) -> None:
        """Give every turn its key. Nothing can be added afterwards."""
        self._database.execute(_MAKE_KEYS)

    def new_people(self, size: int) -> Iterator[list[str]]:
        """Pages of the identifiers that had no row in the project. Each is to be `resolve`d."""
        last = ""
        while page := [row[0] for row in self._database.execute(_NEW_PEOPLE, [last, size])]:
            yield page
            last = page[-1]

    def resolve(self, identifier: str, person: int) -> None:
        self._database.execute(
            "UPDATE people SET person = ? WHERE identifier = ?", [person, identifier]
        )

    def threads(self) -> Iterator[StagedThread]:
        return map(StagedThread._make, self._database.execute(_THREADS))

    def pages(self, thread: StagedThread, size: int) -> Iterator[list[StagedTurn]]:
        """Its turns in the order given."""
        rows, history = self._database.execute(_TURNS, [thread.id]), 0
        while page := rows.fetchmany(size):
            turns = []
            for own, dated, row in page:
                history = short_hash(f"{history} {own}")
                turns.append(StagedTurn(history, own if dated else history, dated, row))
            yield turns
