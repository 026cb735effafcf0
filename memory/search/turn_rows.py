"""Reading turns for an index. Only these statements know which turns it is of.

Wherever search takes a thread's id, `of_store` gives one that stands for all of a store's threads.
"""

import json
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

from memory.cutting import CUT_MARK
from memory.models import Turn
from memory.ranking import Document, searchable_text, statement
from reliant.lib import sql

# What turns are ordered by: their time and id.
Place = tuple[datetime, int]
BEGINNING: Place = (datetime.min.replace(tzinfo=UTC), 0)
END: Place = (datetime.max.replace(tzinfo=UTC), 0)

AMONG_IDS = (
    "= ANY(translate(%(ids)s, '[]', '{}')::bigint[])"
    if sql.POSTGRESQL
    else "IN (SELECT value FROM json_each(%(ids)s))"
)
_PAGE = """
SELECT id, input, output, NOT (output_is_text OR output_truncated), output_is_text, created_at
FROM memory_turn WHERE thread_id = %(thread)s AND (created_at, id) {} (%(said_at)s, %(id)s)
ORDER BY created_at {order}, id {order} LIMIT %(limit)s
"""
_AFTER, _BEFORE = _PAGE.format(">", order="ASC"), _PAGE.format("<", order="DESC")
_PLACE = """
SELECT created_at, id FROM memory_turn WHERE thread_id = %(thread)s
ORDER BY created_at, id LIMIT 1 OFFSET %(before)s
"""
_COLUMNS = [field.attname for field in Turn._meta.concrete_fields]
# The concatenation keeps the planner on the primary key, and off a walk through the thread.
_TURNS = f"""
SELECT {", ".join(_COLUMNS)} FROM memory_turn
WHERE id {AMONG_IDS} AND thread_id || '' = %(thread)s
"""
_OF_STORE = "turns of "
_ITS_THREADS = "SELECT id FROM pals_conversation WHERE store_id = %(thread)s AND hidden_at IS NULL"
_JSON_ESCAPE = re.compile(r"\\(?:u.{4}|.)")


class Row(NamedTuple):
    id: int
    input: str
    output: str
    # If neither, it is JSON that was cut.
    is_json: bool
    is_text: bool
    created_at: datetime

    @property
    def place(self) -> Place:
        return _in_utc(self.created_at), self.id

    @property
    def chars(self) -> int:
        return len(self.input) + len(self.output)

    @property
    def answer(self) -> Any:
        """A JSON value, or text."""
        if self.is_json:
            return json.loads(self.output)
        text = self.output if self.is_text else _JSON_ESCAPE.sub(" ", self.output)
        return text.removesuffix(CUT_MARK)


def of_store(store_id: str) -> str:
    """Its conversations as one thread, in the order of time. Hidden ones are left out."""
    return _OF_STORE + store_id


def store_in(thread_id: str) -> str | None:
    return thread_id.removeprefix(_OF_STORE) if thread_id.startswith(_OF_STORE) else None


def _fetch(statement: str, thread_id: str, **params: Any) -> list[sql.Row]:
    if store_id := store_in(thread_id):
        statement = statement.replace("= %(thread)s", f"IN ({_ITS_THREADS})")
    return sql.fetch(statement, {"thread": store_id or thread_id, **params})


def row_of(turn: Turn) -> Row:
    return Row(
        turn.pk, turn.input, turn.output, turn.output_is_json, turn.output_is_text, turn.created_at
    )


def document(row: Row) -> Document:
    text = f"{row.input.removesuffix(CUT_MARK)}\n{searchable_text(row.answer)}"
    return Document(row.id, text, _in_utc(row.created_at))


def sides(turn: Turn) -> tuple[str, str]:
    """What an embedding model is given."""
    return turn.input.removesuffix(CUT_MARK), statement(row_of(turn).answer)


def after(thread_id: str, place: Place, limit: int) -> list[Row]:
    return _page(_AFTER, thread_id, place, limit)


def before(thread_id: str, place: Place, limit: int) -> list[Row]:
    """The latest first."""
    return _page(_BEFORE, thread_id, place, limit)


def _page(statement: str, thread_id: str, place: Place, limit: int) -> list[Row]:
    rows = _fetch(statement, thread_id, said_at=place[0], id=place[1], limit=limit)
    return list(map(Row._make, rows))


def place_of_turn(thread_id: str, number: int) -> Place:
    """Counting from 1."""
    rows = _fetch(_PLACE, thread_id, before=number - 1) if number else []
    return (_in_utc(rows[0][0]), rows[0][1]) if rows else BEGINNING


def read_turns(thread_id: str, ids: list[int]) -> dict[int, Turn]:
    rows = _fetch(_TURNS, thread_id, ids=json.dumps(ids)) if ids else []
    turns = [Turn.from_db("default", _COLUMNS, row) for row in rows]
    for turn in turns:
        turn.created_at = _in_utc(turn.created_at)
    return {turn.id: turn for turn in turns}


def _in_utc(moment: datetime) -> datetime:
    """SQLite gives times without their zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
