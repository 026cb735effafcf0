"""Makes one turn of the several calls that a client may spend on one message.

A retry or a regeneration replaces the reply. The steps of a tool loop are shown the same memory,
whichever server takes them.
"""

import json
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone

from memory import recorder
from memory.chats import Chat
from memory.models import ConversationThread, MemoryStore, RecentTurn
from memory.search import prepare_turns
from reliant.lib import jsontext, sql
from reliant.projects.people import locking_people
from schemas import log

# After this, the same words are a new turn.
REPEAT_TIME = timedelta(minutes=10)
# How long a client may take over a step's tools.
KEPT_TIME = timedelta(hours=1)
_MAX_SWEPT = 5000

_THIS = "FROM memory_recentturn WHERE thread_id = %(thread)s AND key = %(key)s"
_BLOCK = f"SELECT block {_THIS} AND block IS NOT NULL AND saved_at > %(since)s"
_LOCK = locking_people("%(person)s")
_TURN = f"SELECT turn_id {_THIS} AND turn_id IS NOT NULL AND saved_at > %(since)s"
_NEWEST = "SELECT max(id) FROM memory_turn WHERE thread_id = %(thread)s AND for_profile"
_SAVE = f"""
INSERT INTO memory_recentturn AS recent (thread_id, key, turn_id, block, saved_at)
SELECT id, %(key)s, CASE WHEN %(added)s THEN ({_NEWEST}) ELSE CAST(%(turn)s AS bigint) END,
    CAST(%(block)s AS text), %(now)s
FROM memory_conversationthread WHERE id = %(thread)s
ON CONFLICT (thread_id, key) DO UPDATE SET turn_id = excluded.turn_id, saved_at = excluded.saved_at,
    block = CASE WHEN %(keep_block)s THEN recent.block ELSE excluded.block END
RETURNING id
"""


class Block(NamedTuple):
    stable: str
    changing: str
    # How many of the request's messages were there before the model first saw it.
    first_item: int


def held_block(chat: Chat, key: str) -> Block | None:
    since = timezone.now() - KEPT_TIME
    rows = sql.fetch(_BLOCK, {"thread": chat.thread_id, "key": key, "since": since})
    return Block(*json.loads(rows[0][0])) if rows else None


def record(
    chat: Chat,
    key: str,
    call: log.Entry,
    turn: recorder.NewTurn | None,
    *,
    block: Block | None,
    continues: bool,
) -> None:
    """Log a call, store its turn once under this key, and keep any block for the next step."""
    now = timezone.now()
    since = now - (KEPT_TIME if continues else REPEAT_TIME)
    params = {"person": chat.person, "thread": chat.thread_id, "key": key, "since": since}
    with sql.atomic():
        # The lock makes calls with one key take turns.
        if sql.fetch(_LOCK, params) != [(chat.person, None, False)]:
            recorder.record(call)
            return
        earlier = next((row[0] for row in sql.fetch(_TURN, params)), None)
        keep_block = continues and block is None
        if block and (block.stable or block.changing) and _has_changed(chat):
            block = None
        added = False
        if turn and earlier:
            recorder.replace_reply(call, earlier, turn)
        else:
            added = recorder.record(call, turn, now)
        if added or earlier or not turn:
            saved = {"turn": earlier, "block": block and jsontext.dumps(block), "now": now}
            sql.fetch(_SAVE, {**params, **saved, "added": added, "keep_block": keep_block})
    if turn and chat.thread_id:
        prepare_turns(chat.thread_id)


def _has_changed(chat: Chat) -> bool:
    """Whether something that the model was shown may have been deleted while it was answering."""
    states = [(MemoryStore.objects, each) for each in chat.buckets]
    return not all(
        rows.filter(pk=state.id, revision=state.revision).exists()
        for rows, state in [*states, (ConversationThread.objects, chat.thread)]
        if state
    )


def delete_expired() -> None:
    expired = RecentTurn.objects.filter(saved_at__lte=timezone.now() - KEPT_TIME)
    while expired.exists():
        deleted = 0
        with sql.unless_locked():
            deleted, _ = expired.filter(pk__in=expired.values("pk")[:_MAX_SWEPT]).delete()
        if not deleted:
            return
