"""Checks the turns and facts of one import, and keeps them in a temporary database of its own.

So memory stays flat, and the real database is untouched until the last record has passed.

Each turn gets a key that is the same whenever the same history is imported. It is made of the
turn's text and date or, without a date, of its text and that of every turn before it. Dated turns
that agree are numbered, so that what was said twice is kept twice. A turn from an export brings
an identity of its own instead, and leaves a mark: see `marks`.
"""

import json
import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from django.utils import timezone

from memory import past_turns
from memory.cutting import cut
from memory.facts import MAX_FACT_CHARS
from memory.importing.staged import (
    BucketName,
    StagedBucket,
    StagedFact,
    StagedThread,
    StagedTurn,
    ThreadName,
)
from memory.learning.passages import MAX_LINES, MAX_REPLY_CHARS, PASSAGE_CHARS
from memory.models import MAX_PIN_CHARS, ThreadKind
from memory.recorder import NewTurn, validated_turn
from reliant.lib import sql
from reliant.lib.ids import digest, short_digest
from reliant.projects.errors import Invalid
from reliant.projects.masking import maskers_for
from schemas.models import Schema
from schemas.task import compiled
from schemas.validation import Validator
from schemas.versions import find_version

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE people (identifier TEXT PRIMARY KEY, person INTEGER) WITHOUT ROWID;
CREATE TABLE threads (
    id INTEGER PRIMARY KEY, identifier TEXT, kind TEXT, owner INTEGER, name TEXT, details BLOB,
    UNIQUE (identifier, kind, owner, name)
);
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, thread INTEGER, digest INTEGER, dated INTEGER, marked INTEGER,
    said_at TEXT, chars_to_learn INTEGER, row TEXT
);
CREATE TABLE keys (
    thread INTEGER, said_at TEXT, turn INTEGER, key INTEGER, PRIMARY KEY (thread, said_at, turn)
) WITHOUT ROWID;
CREATE TABLE facts (identifier TEXT, pal INTEGER, tag TEXT, said_at REAL, fact BLOB);
CREATE INDEX facts_in_order ON facts (identifier, pal, tag, said_at);
"""
_ADD_THREAD = """
INSERT INTO threads (identifier, kind, owner, name) VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET kind = kind RETURNING id
"""
# Digests have 60 bits, so no sum overflows. Halving one tells "a then b" from "b then a".
# An export may list its newest conversation first, and learning reads turns as they were written.
_MAKE_KEYS = """
WITH based AS (
    SELECT thread, id, marked, said_at,
        digest + iif(dated, 0, lag(digest, 1, 0) OVER in_order / 2) AS base
    FROM turns WINDOW in_order AS (PARTITION BY thread ORDER BY id)
)
INSERT INTO keys
SELECT thread, iif(marked, said_at, ''), id,
    base + iif(marked, 0, row_number() OVER (PARTITION BY thread, base ORDER BY id))
FROM based
"""
# Two imports make people in one order, and lock them by id as every writer does: no deadlock.
_NEW_PEOPLE = """
SELECT identifier FROM people WHERE person IS NULL AND identifier > ? ORDER BY identifier LIMIT ?
"""
_THREADS = """
SELECT id, coalesce(person, 0), id IN (SELECT thread FROM turns WHERE NOT dated),
    id IN (SELECT thread FROM turns WHERE marked), details, identifier, kind, owner, name
FROM threads JOIN people USING (identifier) ORDER BY person
"""
_TURNS = """
SELECT key, dated, row FROM keys JOIN turns ON turns.id = turn WHERE keys.thread = ?
ORDER BY keys.said_at, turn
"""
_BUCKETS = """
SELECT DISTINCT coalesce(person, 0), identifier, pal, tag FROM facts JOIN people USING (identifier)
ORDER BY person, tag = '', tag, pal
"""
_FACTS = "SELECT fact FROM facts WHERE (identifier, pal, tag) = (?, ?, ?) ORDER BY said_at, rowid"
_PASSAGES = f"""
SELECT sum(passages) FROM (
    SELECT 1 + max(sum(chars_to_learn) / {PASSAGE_CHARS}, 2 * count(*) / {MAX_LINES}) AS passages
    FROM turns WHERE chars_to_learn IS NOT NULL GROUP BY thread
)
"""
_FIND_PERSON = (
    "SELECT id FROM projects_enduser WHERE project_id = %(project)s AND digest = %(digest)s"
)

_canonical = json.JSONEncoder(sort_keys=True).encode


class Staging:
    def __init__(self, project_id: int, *, recall_only: bool = False) -> None:
        self.project_id = project_id
        # No turn is learned, even if its schema shares the profile.
        self.recall_only = recall_only
        self.maskers = maskers_for(project_id)
        self.started_at = timezone.now()
        self.turn_count = self.truncated_count = self.to_learn_count = self.fact_count = 0
        # With no name, SQLite makes a file that no other process can open, and that never stays.
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._schemas: dict[str, tuple[Schema, Validator]] = {}
        self._thread = lru_cache(maxsize=1000)(self._add_thread)

    def close(self) -> None:
        self._database.close()
        self._thread.cache_clear()

    def add(self, fields: Mapping[str, Any]) -> None:
        """Take a validated `ImportRequest` or `ImportLine`. Raises `Invalid` for a bad output."""
        schema, validator = self._schema(fields["schema_id"])
        turns = fields.get("turns", [fields])
        for position, turn in enumerate(turns):
            if errors := validator.errors(turn["output"]):
                place = f"turns[{position}].output" if "turns" in fields else "output"
                raise Invalid(place, f"Does not satisfy the schema: {'; '.join(errors[:5])}")
        external_id = fields["external_id"] or ""
        name = ThreadName(fields["end_user_id"], ThreadKind.EXECUTE, schema.pk, external_id)
        for turn in turns:
            said, output, date = turn["input"], turn["output"], turn["created_at"]
            new = validated_turn(said, output, self.maskers.of(name.identifier))
            new = new._replace(for_profile=schema.memory_profile)
            content = _canonical([said, output, date and date.timestamp()])
            self._add_turn(name, new, date, content)

    def add_exported(
        self,
        name: ThreadName,
        turn: NewTurn,
        date: datetime | None,
        identity: str,
        *,
        withheld: bool = False,
    ) -> None:
        content = _canonical([*name[1:], identity])
        self._add_turn(name, turn, date, content, marked=True, withheld=withheld)

    def describe(self, name: ThreadName, details: Any) -> None:
        """Keep what else is needed to open a thread."""
        row = [pickle.dumps(details), self._thread(name)]
        self._database.execute("UPDATE threads SET details = ? WHERE id = ?", row)

    def add_fact(self, name: BucketName, fact: StagedFact) -> None:
        self._add_person(name.identifier)
        mask = self.maskers.of(name.identifier).text
        fact = fact._replace(
            text=cut(mask(fact.text), MAX_PIN_CHARS if fact.is_pin else MAX_FACT_CHARS),
            sources=tuple((thread, mask(quote), at) for thread, quote, at in fact.sources),
        )
        key = short_digest(_canonical([*name[1:], fact.public_id, fact.text]))
        said_at = min(fact.said_at or self.started_at, self.started_at)
        fact = fact._replace(key=key, said_at=fact.said_at and said_at)
        row = [*name, said_at.timestamp(), pickle.dumps(fact)]
        self._database.execute("INSERT INTO facts VALUES (?, ?, ?, ?, ?)", row)
        self.fact_count += 1

    def _schema(self, schema_id: str) -> tuple[Schema, Validator]:
        if schema_id not in self._schemas:
            version = find_version(self.project_id, schema_id)
            self._schemas[schema_id] = version.schema, compiled(version.pk)[1].validator
            sql.release_connection()
        return self._schemas[schema_id]

    def _add_person(self, identifier: str) -> None:
        # A person is looked up once, so that an erasure from here on holds.
        if self._database.execute(
            "INSERT OR IGNORE INTO people VALUES (?, NULL)", [identifier]
        ).rowcount:
            names = {"project": self.project_id, "digest": digest(identifier)}
            for (person,) in sql.fetch(_FIND_PERSON, names):
                self.resolve(identifier, person)

    def _add_thread(self, name: ThreadName) -> int:
        self._add_person(name.identifier)
        return int(self._database.execute(_ADD_THREAD, name).fetchall()[0][0])

    def _add_turn(
        self,
        name: ThreadName,
        new: NewTurn,
        date: datetime | None,
        content: str,
        *,
        marked: bool = False,
        withheld: bool = False,
    ) -> None:
        if self.recall_only:
            new = new._replace(for_profile=False)
        # Never later than now, or it would come after the calls that follow the import.
        said_at = min(date or self.started_at, self.started_at)
        row = past_turns.as_row(new, said_at, withheld=withheld)
        chars = len(new.input) + min(len(new.output), MAX_REPLY_CHARS) if new.for_profile else None
        key = [self._thread(name), short_digest(content), marked or date is not None, marked]
        self._database.execute(
            "INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            [*key, str(said_at.replace(tzinfo=None)), chars, row],
        )
        self.turn_count += 1
        self.truncated_count += new.truncated
        self.to_learn_count += new.for_profile

    def people_count(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM people").fetchone()[0])

    def count_before(self, moment: datetime) -> int:
        older = "SELECT count(*) FROM turns WHERE said_at < ?"
        return int(self._database.execute(older, [str(moment.replace(tzinfo=None))]).fetchone()[0])

    def model_calls(self) -> int:
        """Roughly what learning would ask: of each passage, for its facts and then for a check."""
        return 2 * int(self._database.execute(_PASSAGES).fetchone()[0] or 0)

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
        for pk, person, undated, marked, details, *name in self._database.execute(_THREADS):
            details = details and pickle.loads(details)
            yield StagedThread(pk, person, undated, marked, details, ThreadName(*name))

    def buckets(self) -> Iterator[StagedBucket]:
        for person, *name in self._database.execute(_BUCKETS):
            yield StagedBucket(person, BucketName(*name))

    def fact_pages(self, bucket: StagedBucket, size: int) -> Iterator[list[StagedFact]]:
        """Oldest first."""
        rows = self._database.execute(_FACTS, bucket.name)
        while page := rows.fetchmany(size):
            yield [pickle.loads(fact) for (fact,) in page]

    def pages(self, thread: StagedThread, size: int) -> Iterator[list[StagedTurn]]:
        """Its turns in the order given or, from an export, by date."""
        rows, history = self._database.execute(_TURNS, [thread.id]), 0
        while page := rows.fetchmany(size):
            turns = []
            for own, dated, row in page:
                history = short_digest(f"{history} {own}")
                turns.append(StagedTurn(history, own if dated else history, dated, row))
            yield turns
