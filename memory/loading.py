"""Reads the memory that a door names, for the prompt builder."""

from collections.abc import Sequence

from memory import prompt
from memory.models import MemoryStore, Turn
from memory.prompt import Memory, PastTurn
from memory.search import turns
from memory.search.buckets import BucketState, index_of
from memory.search.turns import ThreadState
from reliant.lib import sql

MAX_REPLAYED_TURNS = 50
MAX_UNLEARNED_TURNS = 100
MAX_RECALLED = 20

# One character more than is shown, so that the prompt can tell that a message was cut.
_TRANSCRIPT = f"""
SELECT id, substr(input, 1, {prompt.MAX_REPLAYED_CHARS + 1}),
    substr(output, 1, {prompt.MAX_REPLAYED_CHARS + 1})
FROM memory_turn WHERE thread_id = %(thread)s
ORDER BY created_at DESC, id DESC LIMIT {MAX_REPLAYED_TURNS}
"""

STILL_LEARNING = "learning.state IN ('open', 'pending', 'running', 'failed')"
# Only so does PostgreSQL stop early in a long thread. SQLite does by itself.
_ITS_TURNS = (
    f"""LATERAL (SELECT * FROM memory_turn WHERE thread_id = learning.thread_id
                 ORDER BY created_at DESC, id DESC LIMIT {MAX_UNLEARNED_TURNS})"""
    if sql.POSTGRESQL
    else "memory_turn"
)
# Days are read as text, which both databases spell alike.
_UNLEARNED = f"""
SELECT turn.id, substr(input, 1, {prompt.MAX_UNLEARNED_CHARS + 1}),
    substr(output, 1, {prompt.MAX_UNLEARNED_CHARS + 1}), substr(CAST(created_at AS text), 1, 10)
FROM memory_learning learning JOIN {_ITS_TURNS} turn ON turn.thread_id = learning.thread_id
WHERE learning.store_id = %(store)s AND {STILL_LEARNING} AND learning.thread_id <> %(thread)s
    AND (learned_until IS NULL OR (created_at, turn.id) > (learned_until, learned_turn))
ORDER BY created_at DESC, turn.id DESC LIMIT {MAX_UNLEARNED_TURNS}
"""


def load(
    said: str,
    thread: ThreadState,
    *,
    window: Sequence[PastTurn] = (),
    replay: bool = False,
    recall: bool = False,
    buckets: Sequence[BucketState] = (),
    speaker: int | None = None,
) -> Memory:
    """The door has read the states, and any `window`, in the statement that found its scope."""
    memory = Memory(window, speaker=speaker)
    if replay and thread.turn_count:
        memory.transcript = _oldest_first(_TRANSCRIPT, thread=thread.id)
    if recall:
        memory.recalled = _recalled(said, thread, window)
    for bucket in buckets:
        # A tag never carries one thread's words into another.
        if bucket.model is MemoryStore and bucket.has_unlearned:
            memory.unlearned = _oldest_first(_UNLEARNED, store=bucket.id, thread=thread.id)
    memory.buckets = [index_of(bucket) for bucket in buckets]
    return memory


def _oldest_first(statement: str, **params: str) -> list[PastTurn]:
    return [PastTurn(*row) for row in reversed(sql.fetch(statement, params))]


def _recalled(said: str, thread: ThreadState, window: Sequence[PastTurn]) -> list[Turn]:
    """The turns that matter to what was said, best first, from before those always shown."""
    shown = prompt.always_shown(window)
    if not 0 < len(shown) < thread.turn_count:
        return []
    shown_ids = {turn.id for turn in shown}
    hits = turns.ranked(thread, said, MAX_RECALLED + len(shown))
    ids = [hit.id for hit in hits if hit.id not in shown_ids][:MAX_RECALLED]
    stored = turns.read_turns(thread.id, [shown[0].id, *ids] if ids else [])
    # A parallel call may have stored a later turn since the window was read.
    boundary = stored.get(shown[0].id)
    found = [stored[turn_id] for turn_id in ids if turn_id in stored]
    return [turn for turn in found if boundary is None or turn.place < boundary.place]
