"""Finds the turns of one thread that matter to a query.

An index covers one thread at one revision, and gives only ids. Their text is read from the
database, within that thread, so no process can show a turn that another has deleted.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from memory import history, index_cache
from memory.cutting import CUT_MARK
from memory.models import ConversationThread, Turn
from memory.queries import Scope, ThreadState
from memory.ranking import Document, Hit, Index, searchable_text
from reliant.lib import sql

MAX_RECALLED = 20
# A long thread is read in pages, and no connection is held between them.
PAGE_TURNS = 1000

_PAGE = """
SELECT id, input, output, output_truncated, created_at FROM memory_turn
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


class Match(NamedTuple):
    turn: Turn
    score: float


def search(thread: ConversationThread | ThreadState, query: str, limit: int) -> list[Match]:
    """At most `limit` turns, best first. `thread` must have been read for this request."""
    hits = _hits(ThreadState(thread.id, thread.revision, thread.turn_count), query, limit)
    turns = _read_turns(thread.id, [hit.id for hit in hits])
    return [Match(turns[hit.id], hit.score) for hit in hits if hit.id in turns]


def for_prompt(scope: Scope, prompt: str) -> list[Turn]:
    """The turns that matter to a prompt, best first, from before those that it always has."""
    shown = history.always_shown(scope.window)
    if not (scope.thread and scope.turn_count and 0 < len(shown) < scope.turn_count):
        return []
    thread = ThreadState(scope.thread, scope.revision or 0, scope.turn_count)
    shown_ids = {turn.id for turn in shown}
    hits = _hits(thread, prompt, MAX_RECALLED + len(shown))
    ids = [hit.id for hit in hits if hit.id not in shown_ids][:MAX_RECALLED]
    turns = _read_turns(thread.id, [shown[0].id, *ids] if ids else [])
    # A parallel call may have stored a later turn since the window was read.
    boundary = turns.get(shown[0].id)
    found = [turns[turn_id] for turn_id in ids if turn_id in turns]
    return [turn for turn in found if boundary is None or turn.place < boundary.place]


@dataclass(slots=True)
class _ThreadIndex:
    thread_id: str
    index: Index = field(default_factory=lambda: Index(conversational=True))
    last: tuple[datetime, int] = _BEGINNING

    @property
    def size(self) -> int:
        return self.index.size

    def read_on(self) -> "_ThreadIndex":
        """Add the turns that come after the last one here."""
        while True:
            said_at, turn_id = self.last
            after = {"thread": self.thread_id, "said_at": said_at, "id": turn_id}
            page = [_document(*row) for row in sql.fetch(_PAGE, {**after, "limit": PAGE_TURNS})]
            if page:
                self.index.add(page)
                self.last = page[-1].said_at, page[-1].id
            if len(page) < PAGE_TURNS:
                return self


def _hits(thread: ThreadState, query: str, limit: int) -> list[Hit]:
    def build() -> _ThreadIndex:
        return _ThreadIndex(thread.id).read_on()

    def catch_up(cached: _ThreadIndex) -> _ThreadIndex:
        if len(cached.index) < thread.turn_count:
            cached.read_on()
        # Still short: a turn was added before the end, by a slow call or an import.
        return cached if len(cached.index) >= thread.turn_count else build()

    return index_cache.get(thread.id, thread.revision, build, catch_up).index.search(query, limit)


def _document(turn_id: int, said: str, output: str, was_cut: bool, said_at: datetime) -> Document:
    answered = _JSON_ESCAPE.sub(" ", output) if was_cut else searchable_text(json.loads(output))
    text = f"{said.removesuffix(CUT_MARK)}\n{answered.removesuffix(CUT_MARK)}"
    return Document(turn_id, text, _in_utc(said_at))


def _read_turns(thread_id: str, ids: list[int]) -> dict[int, Turn]:
    rows = sql.fetch(_TURNS, {"thread": thread_id, "ids": json.dumps(ids)}) if ids else []
    turns = [Turn.from_db("default", _COLUMNS, row) for row in rows]
    for turn in turns:
        turn.created_at = _in_utc(turn.created_at)
    return {turn.id: turn for turn in turns}


def _in_utc(moment: datetime) -> datetime:
    """SQLite gives times without their zone."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
