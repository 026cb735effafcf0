"""Stores turns that no model of ours answered, many at once. A thread takes each key once."""

from collections.abc import Iterable
from datetime import datetime

from memory.learning import ongoing
from memory.models import Withheld
from memory.recorder import NewTurn
from reliant.lib import jsontext, sql

_NAMES = ("import_key", *NewTurn._fields, "withheld", "created_at")
if sql.POSTGRESQL:
    _STAGED = """
    SELECT position, (turn->>0)::bigint AS import_key, turn->>1 AS input, turn->>2 AS output,
        (turn->>3)::boolean AS output_is_text, (turn->>4)::boolean AS truncated,
        (turn->>5)::boolean AS output_truncated, (turn->>6)::boolean AS for_profile,
        (turn->>7)::smallint AS withheld, (turn->>8)::timestamp AT TIME ZONE 'UTC' AS created_at
    FROM jsonb_array_elements(%(turns)s::jsonb) WITH ORDINALITY AS page (turn, position)
    """
else:
    _COLUMNS = (f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(_NAMES))
    _STAGED = f"SELECT key AS position, {', '.join(_COLUMNS)} FROM json_each(%(turns)s)"

_INSERT = f"""
INSERT INTO memory_turn (thread_id, {", ".join(_NAMES)})
SELECT CAST(%(thread)s AS text), {", ".join(_NAMES)}
FROM ({_STAGED}) staged WHERE true ORDER BY position
ON CONFLICT DO NOTHING RETURNING id, for_profile
"""
_COUNT = """
UPDATE memory_conversationthread
SET turn_count = turn_count + %(added)s,
    last_active_at = CASE WHEN last_active_at < %(at)s THEN %(at)s ELSE last_active_at END
WHERE id = %(thread)s RETURNING 1
"""


def as_row(turn: NewTurn, said_at: datetime, *, withheld: bool = False) -> str:
    """A JSON array, which can wait in a file and is not parsed again here. `said_at` is in UTC."""
    return jsontext.dumps([*turn, Withheld.FOR_GOOD * withheld, str(said_at.replace(tzinfo=None))])


def store(thread: str, rows: Iterable[tuple[int, str]], active_at: datetime) -> dict[int, bool]:
    """Takes each `as_row` with its key. Call with the thread's person locked.

    Returns the ids of those that were new, and whether each is queued for the profile to learn.
    """
    turns = ",".join(f"[{key},{row[1:]}" for key, row in rows)
    stored: dict[int, bool] = dict(sql.fetch(_INSERT, {"thread": thread, "turns": f"[{turns}]"}))
    if stored:
        sql.fetch(_COUNT, {"thread": thread, "added": len(stored), "at": active_at})
    if to_learn := [turn_id for turn_id, for_profile in stored.items() if for_profile]:
        ongoing.note_turns(thread, to_learn)
    return stored
