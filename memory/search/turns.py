"""Finds the turns of one thread that matter to a query.

An index covers one thread at one revision, and gives only ids. Their text is read from the
database, within that thread, so no process can show a turn that another has deleted.
"""

import json
import re
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from memory.cutting import CUT_MARK
from memory.models import ConversationThread, Turn
from memory.ranking import Document, Hit, Index, searchable_text
from memory.search import cache
from reliant.lib import sql

# A long thread is read in pages, and no connection is held between them.
PAGE_TURNS = 1000
REWIND_TURNS = 100
_BYTES_PER_PLACE = 150

_PAGE = """
SELECT id, input, output, output_is_text, output_truncated, created_at FROM memory_turn
WHERE thread_id = %(thread)s AND (created_at, id) > (%(said_at)s, %(id)s)
ORDER BY created_at, id LIMIT %(limit)s
"""
_AMONG_IDS = (
    "= ANY(translate(%(ids)s, '[]', '{}')::bigint[])"
    if sql.POSTGRESQL
    else "IN (SELECT value FROM json_each(%(ids)s))"
)
_COLUMNS = [field.attname for field in Turn._meta.concrete_fields]
# The concatenation keeps the planner on the primary key, and off a walk through the thread.
_TURNS = f"""
SELECT {", ".join(_COLUMNS)} FROM memory_turn
WHERE id {_AMONG_IDS} AND thread_id || '' = %(thread)s
"""

_BEGINNING = (datetime.min.replace(tzinfo=UTC), 0)
_JSON_ESCAPE = re.compile(r"\\(?:u.{4}|.)")


class ThreadState(NamedTuple):
    """Enough to tell whether an index of a thread is up to date."""

    id: str
    revision: int
    turn_count: int


class Match(NamedTuple):
    turn: Turn
    score: float


def search_turns(thread: ConversationThread | ThreadState, query: str, limit: int) -> list[Match]:
    """At most `limit` turns, best first. `thread` must have been read for this request."""
    hits = ranked(ThreadState(thread.id, thread.revision, thread.turn_count), query, limit)
    turns = read_turns(thread.id, [hit.id for hit in hits])
    return [Match(turns[hit.id], hit.score) for hit in hits if hit.id in turns]


class _ThreadIndex:
    def __init__(self, thread_id: str) -> None:
        self.thread_id = thread_id
        self.index = Index(conversational=True)
        # The places of the latest turns here, after that of the turn before them.
        self._latest = deque([_BEGINNING], maxlen=1 + REWIND_TURNS)
        self._read_on()

    @property
    def size(self) -> int:
        return self.index.size + _BYTES_PER_PLACE * len(self._latest)

    def caught_up(self, turn_count: int) -> "_ThreadIndex":
        """This index or a new one, with at least that many turns if the thread still has them."""
        if len(self.index) < turn_count:
            self._read_on()
        # Still short: a turn went in before the end. One from a slow call is not far back.
        if len(self.index) < turn_count:
            self._read_on(rewind=len(self._latest) - 1)
        return self if len(self.index) >= turn_count else _ThreadIndex(self.thread_id)

    def _read_on(self, rewind: int = 0) -> None:
        for _ in range(rewind):
            self._latest.pop()
        while True:
            said_at, turn_id = self._latest[-1]
            after = {"thread": self.thread_id, "said_at": said_at, "id": turn_id}
            page = [_document(*row) for row in sql.fetch(_PAGE, {**after, "limit": PAGE_TURNS})]
            self.index.add(page, replacing=rewind)
            self._latest.extend((document.said_at, document.id) for document in page)
            if len(page) < PAGE_TURNS:
                return
            rewind = 0


def ranked(thread: ThreadState, query: str, limit: int) -> list[Hit]:
    def up_to_date(known: _ThreadIndex | None) -> _ThreadIndex:
        return known.caught_up(thread.turn_count) if known else _ThreadIndex(thread.id)

    return cache.get(thread.id, thread.revision, up_to_date).index.search(query, limit)


def _document(
    turn_id: int, said: str, answered: str, is_text: bool, was_cut: bool, said_at: datetime
) -> Document:
    if not is_text:
        answered = (
            _JSON_ESCAPE.sub(" ", answered) if was_cut else searchable_text(json.loads(answered))
        )
    text = f"{said.removesuffix(CUT_MARK)}\n{answered.removesuffix(CUT_MARK)}"
    return Document(turn_id, text, _in_utc(said_at))


def read_turns(thread_id: str, ids: list[int]) -> dict[int, Turn]:
    rows = sql.fetch(_TURNS, {"thread": thread_id, "ids": json.dumps(ids)}) if ids else []
    turns = [Turn.from_db("default", _COLUMNS, row) for row in rows]
    for turn in turns:
        turn.created_at = _in_utc(turn.created_at)
    return {turn.id: turn for turn in turns}


def _in_utc(moment: datetime) -> datetime:
    """SQLite gives times without their zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
