"""Stores turns and logs model calls.

Secrets are masked here, and nothing is kept of someone who has been erased or has opted out.
"""

from datetime import datetime
from typing import NamedTuple

from django.db.models import F
from django.utils import timezone

from memory import withholding
from memory.cutting import cut, cut_turn
from memory.learning import ongoing
from memory.models import (
    ConversationThread,
    Turn,
    TurnVector,
    Withheld,
)
from reliant.lib import jsontext, sql
from reliant.lib.masking import Masker
from reliant.lib.text import storable
from reliant.projects.masking import masker_for
from reliant.projects.people import locking_people
from schemas import log

# Of each side of a chat's turn. A pasted document can be far longer, and its caller has it.
MAX_CHAT_CHARS = 32_000


class NewTurn(NamedTuple):
    input: str
    output: str
    output_is_text: bool = True
    truncated: bool = False
    output_truncated: bool = False
    # It is shown from the person's profile and learned into it: see `memory.profiles`.
    for_profile: bool = False


def validated_turn(prompt: str, output: object, masker: Masker) -> NewTurn:
    """Of a JSON value, and cut to the size that such a turn may have."""
    # Before cutting, which could leave half of a secret.
    prompt, output = masker.value([prompt, output])
    said, answered = cut_turn(prompt, whole := jsontext.dumps(output))
    return NewTurn(said, answered, False, (said, answered) != (prompt, whole), answered != whole)


def whole_turn(said: str, answered: str, masker: Masker) -> NewTurn:
    """Of text, as a PAL's transcript keeps it."""
    said, answered = masker.value([said, answered])
    return NewTurn(storable(said), storable(answered))


def chat_turn(said: str, answered: str, masker: Masker) -> NewTurn:
    """Of text, which teaches the person's profile."""
    said, answered, *_ = whole_turn(said, answered, masker)
    lengths = len(said) > MAX_CHAT_CHARS, len(answered) > MAX_CHAT_CHARS
    said, answered = (cut(text, MAX_CHAT_CHARS) for text in (said, answered))
    return NewTurn(said, answered, True, any(lengths), lengths[1], for_profile=True)


# `person` and `thread` hold a row each only if it still exists and nobody in it is being erased.
_PEOPLE = locking_people(
    "SELECT CAST(%(person)s AS bigint) "
    "UNION ALL SELECT end_user_id FROM memory_party WHERE thread_id = %(thread)s"
)
_LOCK = f"""
WITH people AS ({_PEOPLE}),
person AS (SELECT id FROM people WHERE id = %(person)s AND erased_at IS NULL AND NOT opted_out)
"""
_ITS_THREAD = "id = %(thread)s AND (SELECT count(erased_at) FROM people) = 0"
_STORES = "%(store)s AND NOT closed AND NOT EXISTS (SELECT 1 FROM people WHERE opted_out)"
_COUNT_TURN = f"""
UPDATE memory_conversationthread
SET turn_count = turn_count + CASE WHEN {_STORES} THEN 1 ELSE 0 END,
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
    CASE WHEN {withholding.MAY_REPEAT} THEN {Withheld.FOR_GOOD} ELSE {Withheld.NO} END
FROM thread WHERE {_STORES}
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


def replace_reply(call: log.Entry, turn_id: int, turn: NewTurn) -> None:
    """Log a call that answered a turn's message again. Call with the person locked.

    The turn stays, so what was learned from their words does too, and so does any `withheld` mark.
    """
    record(call, active_at=timezone.now())
    stored = Turn.objects.filter(pk=turn_id)
    stored.update(execution_id=call.id)
    if not stored.exclude(output=turn.output).update(
        output=turn.output, truncated=turn.truncated, output_truncated=turn.output_truncated
    ):
        return
    TurnVector.objects.filter(pk=turn_id).delete()
    ConversationThread.objects.filter(pk=call.thread).update(revision=F("revision") + 1)
    withholding.check_new_replies(call.thread, [turn_id], call.arrived_at)


def start_thread(thread: ConversationThread, greeting: str) -> None:
    """Save a new thread, with any words that the assistant opens with. Lock its people first."""
    thread.turn_count = 1 if greeting else 0
    thread.save(force_insert=True)
    if greeting:
        turn = whole_turn("", greeting, masker_for(thread.project_id))
        thread.turns.create(created_at=thread.created_at, **turn._asdict())
