"""Stores turns and logs model calls. Nothing is kept of someone who has been erased."""

from datetime import datetime
from typing import NamedTuple

from memory import withholding
from memory.cutting import cut_turn
from memory.learning import ongoing
from memory.models import ConversationThread, Withheld
from reliant.lib import jsontext, sql
from reliant.projects.people import locking_people
from schemas import log


class NewTurn(NamedTuple):
    input: str
    output: str
    output_is_text: bool = True
    truncated: bool = False
    output_truncated: bool = False
    # It is shown from the person's profile and learned into it: see `memory.profiles`.
    for_profile: bool = False


def validated_turn(prompt: str, output: object) -> NewTurn:
    """Of a JSON value, and cut to the size that such a turn may have."""
    said, answered = cut_turn(prompt, whole := jsontext.dumps(output))
    return NewTurn(said, answered, False, (said, answered) != (prompt, whole), answered != whole)


# `person` and `thread` hold a row each only if it still exists and nobody in it is being erased.
_PEOPLE = locking_people(
    "SELECT CAST(%(person)s AS bigint) "
    "UNION ALL SELECT end_user_id FROM memory_party WHERE thread_id = %(thread)s"
)
_LOCK = f"""
WITH people AS ({_PEOPLE}),
person AS (SELECT id FROM people WHERE id = %(person)s AND erased_at IS NULL)
"""
_ITS_THREAD = "id = %(thread)s AND (SELECT count(erased_at) FROM people) = 0"
_COUNT_TURN = f"""
UPDATE memory_conversationthread
SET turn_count = turn_count + CASE WHEN %(store)s AND NOT closed THEN 1 ELSE 0 END,
    last_active_at = CASE WHEN last_active_at < %(active_at)s THEN %(active_at)s
                          ELSE last_active_at END
WHERE {_ITS_THREAD}
"""
_STILL_THERE = """
(NOT %(has_person)s OR EXISTS (SELECT 1 FROM person))
AND (NOT %(has_thread)s OR EXISTS (SELECT 1 FROM thread))
"""
_LOG_CALL = f"""
INSERT INTO schemas_execution ({", ".join(log.COUNTS)},
    end_user_id, conversation_id, content, memory)
VALUES ({", ".join(f"%({name})s" for name in log.COUNTS)},
    (SELECT id FROM person), (SELECT id FROM thread),
    CASE WHEN {_STILL_THERE} THEN %(content)s END, CASE WHEN {_STILL_THERE} THEN %(memory)s END)
"""
_STORE_TURN = f"""
INSERT INTO memory_turn (thread_id, execution_id, created_at,
    {", ".join(NewTurn._fields)}, withheld)
SELECT id, %(id)s, %(created_at)s, {", ".join(f"%({name})s" for name in NewTurn._fields)},
    CASE WHEN withheld_clues <> '' OR withheld_until >= %(created_at)s
         THEN {Withheld.FOR_GOOD} ELSE {Withheld.NO} END
FROM thread WHERE %(store)s AND NOT closed
RETURNING id, withheld
"""
_THREAD = "id, closed, withheld_clues, withheld_until"

if sql.POSTGRESQL:
    _RECORD = [
        f"{_LOCK}, thread AS ({_COUNT_TURN} RETURNING {_THREAD}), "
        f"logged AS ({_LOG_CALL}) {_STORE_TURN}"
    ]
else:
    # SQLite cannot change rows inside WITH, so there the steps run one after another.
    _RECORD = [
        f"{_LOCK}, "
        f"thread AS (SELECT {_THREAD} FROM memory_conversationthread WHERE {_ITS_THREAD}) {step}"
        for step in (_COUNT_TURN, _LOG_CALL, _STORE_TURN)
    ]

_NO_TURN = NewTurn("", "")


def record(call: log.Entry, turn: NewTurn | None = None, active_at: datetime | None = None) -> bool:
    """Log a call and add its turn to its thread, both or neither. Says if a turn was stored.

    `active_at` is given where the call counts as the thread's activity.
    """
    params = call.columns() | (turn or _NO_TURN)._asdict()
    params.update(
        person=call.person,
        thread=call.thread,
        has_person=call.person is not None,
        has_thread=call.thread is not None,
        store=turn is not None,
        active_at=active_at,
    )
    if turn and turn.for_profile and call.thread:
        with sql.atomic(savepoint=False):
            if stored := sql.write(_RECORD, params):
                ongoing.note_turns(call.thread, [stored[0][0]], str(call.model))
    else:
        stored = sql.write(_RECORD, params)
    for turn_id, withheld in stored:
        if withheld:
            withholding.check_new_turn(turn_id)
    return bool(stored)


def start_thread(thread: ConversationThread, greeting: str) -> None:
    """Save a new thread, with any words that the assistant opens with. Lock its people first."""
    thread.turn_count = 1 if greeting else 0
    thread.save(force_insert=True)
    if greeting:
        thread.turns.create(created_at=thread.created_at, **NewTurn("", greeting)._asdict())
