"""Reads the memory that a door names, for the prompt builder."""

from collections.abc import Sequence

from memory import prompt
from memory.models import MemoryStore
from memory.prompt import Memory, PastTurn
from memory.search.buckets import MAX_RELEVANT, SMALL_BUDGET, BucketState, FactMatch, index_of
from memory.search.query import Query
from memory.search.turns import ThreadState, recall_turns
from reliant.lib import sql

MAX_REPLAYED_TURNS = 50
MAX_UNLEARNED_TURNS = 100
MAX_RECALLED = 20

# One character more than is shown, so that the prompt can tell that a message was cut.
_TRANSCRIPT = f"""
SELECT id, substr(input, 1, {prompt.MAX_REPLAYED_CHARS + 1}),
    substr(output, 1, {prompt.MAX_REPLAYED_CHARS + 1}), substr(CAST(created_at AS text), 1, 10)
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
    AND turn.withheld = 0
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
    query = Query(said, for_prompt=True)
    if recall and 0 < len(shown := prompt.always_shown(window)) < thread.turn_count:
        memory.recalled = recall_turns(thread, query, [turn.id for turn in shown], MAX_RECALLED)
    for bucket in buckets:
        # A tag never carries one thread's words into another.
        if bucket.model is MemoryStore and bucket.has_unlearned:
            memory.unlearned = _oldest_first(_UNLEARNED, store=bucket.id, thread=thread.id)
    memory.buckets = [index_of(bucket) for bucket in buckets]
    if sum(index.chars for index in memory.buckets) > SMALL_BUDGET:
        memory.buckets = [index_of(bucket, to_search=True) for bucket in buckets]
        memory.relevant = _relevant_facts(memory, query)
    return memory


def _relevant_facts(memory: Memory, query: Query) -> list[list[FactMatch]]:
    found = [index.matches(query, MAX_RELEVANT) for index in memory.buckets]
    if any(found) or not memory.transcript:
        return found
    # "Yes, please" is about whatever came before it.
    last = memory.transcript[-1]
    before = Query(f"{last.input}\n{last.output}", for_prompt=True)
    return [index.matches(before, MAX_RELEVANT) for index in memory.buckets]


def _oldest_first(statement: str, **params: str) -> list[PastTurn]:
    return [PastTurn(*row) for row in reversed(sql.fetch(statement, params))]
