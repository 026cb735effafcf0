"""Zep's messages and edges. Version 4 names a message's person only through its thread and user.

Those may come in any order and in any of the files, so messages wait in a temporary database.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import groupby

from memory.importing.formats.messages import Message, exchanges, text_of
from memory.importing.formats.records import Exchange, Reading, Record, Statement
from reliant.projects.errors import Refusal

_LISTS = ("messages", "items", "edges", "threads", "users")
_TABLES = """
CREATE TABLE users (uuid TEXT PRIMARY KEY, person TEXT);
CREATE TABLE threads (uuid TEXT PRIMARY KEY, user TEXT, person TEXT);
CREATE TABLE messages (person TEXT, thread TEXT, role TEXT, text TEXT, at REAL, id TEXT UNIQUE);
"""
_IN_ORDER = """
SELECT coalesce(messages.person, threads.person, users.person, ''), thread, user, role, text, at, id
FROM messages LEFT JOIN threads ON threads.uuid = thread LEFT JOIN users ON users.uuid = user
ORDER BY 1, 2, iif(min(at IS NOT NULL) OVER (PARTITION BY thread), at, 0), messages.rowid
"""


def read(reading: Reading) -> Iterator[Exchange | Statement]:
    with closing(sqlite3.connect("")) as waiting:
        waiting.executescript(_TABLES)
        seen = stated = 0
        names_others = False
        for page in reading.records():
            for record in page.listed(*_LISTS):
                seen += 1
                named = record.id("user_id") or page.id("user_id")
                names_others |= named not in ("", reading.end_user_id)
                if record.has("fact"):
                    yield from _edge(record, page, reading)
                else:
                    _keep(waiting, record, page, reading)
            if isinstance(total := page.get("total_count") or page.get("total_size"), int):
                stated = max(stated, total)
        if seen < stated:
            reading.notes.add(f"Zep counted {stated:,} records, and these pages hold {seen:,}.")
        yield from _exchanges(waiting, reading)
    if names_others and reading.has_unnamed:
        raise Refusal(
            "Some edges or messages name no person, and may be someone else's: the files name "
            "other people too. Import each person's edges by themselves with --end-user-id, and "
            "messages with all of Zep's threads and users."
        )


def _edge(record: Record, page: Record, reading: Reading) -> Iterator[Statement]:
    if not (text := record.text("fact").strip()):
        reading.skipped["edges with no fact"] += 1
        return
    person = reading.person(record.id("user_id") or page.id("user_id"), record.place)
    # Not valid_at, which is when it became true, and may be long before it was said, or ahead.
    said_at = record.time("created_at") or reading.ended(record, "valid_at")
    retired_at = reading.ended(record, "invalid_at") or record.time("expired_at")
    yield Statement(person, text, record.id("uuid"), said_at, said_at, retired_at)


def _keep(waiting: sqlite3.Connection, record: Record, page: Record, reading: Reading) -> None:
    uuid, person = record.id("uuid") or None, record.id("user_id") or page.id("user_id") or None
    if record.has("content") and record.has("role", "role_type"):
        # Version 3 does not say which thread a page is of.
        thread = record.id("thread_uuid", "thread_id") or page.id("thread_id")
        thread = thread or (page.place if page is not record else page.place.rpartition("[")[0])
        at = record.time("reference_time", "created_at")
        role, text = (
            record.word("role_type") or record.word("role"),
            text_of(record, "content", reading),
        )
        row = [person, thread, role, text, at and at.timestamp(), uuid]
        if not waiting.execute("INSERT OR IGNORE INTO messages VALUES (?,?,?,?,?,?)", row).rowcount:
            reading.skipped["messages that an earlier page holds too"] += 1
    elif record.has("user_uuid", "thread_id"):
        for name in filter(None, (uuid, record.id("thread_id"))):
            owner = [name, record.id("user_uuid"), person]
            waiting.execute("INSERT OR REPLACE INTO threads VALUES (?, ?, ?)", owner)
    elif uuid and person:
        waiting.execute("INSERT OR REPLACE INTO users VALUES (?, ?)", [uuid, person])
    elif uuid:
        reading.skipped["records that are no message, edge, thread or named user"] += 1
    else:
        raise record.fault("Not a Zep message, edge, thread or user.")


def _exchanges(waiting: sqlite3.Connection, reading: Reading) -> Iterator[Exchange]:
    unnamed = set()
    for (named, _, user), rows in groupby(waiting.execute(_IN_ORDER), lambda row: row[:3]):
        if not named and user:
            unnamed.add(user)
        if len(unnamed) > 1 or not (named or reading.end_user_id):
            raise Refusal(
                "Some messages name no person. Give the files of Zep's threads and users too or, "
                "if all are one person's, --end-user-id ID."
            )
        messages = (
            Message(role, text, at and datetime.fromtimestamp(at, UTC), uuid or "")
            for *_, role, text, at, uuid in rows
        )
        yield from exchanges(reading.person(named, "A message"), messages, reading)
