"""Reads the memory that a door names, for the prompt builder."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from memory import caching, prompt
from memory.models import MemoryStore
from memory.prompt import Memory, PastTurn
from memory.search.buckets import MAX_RELEVANT, SMALL_BUDGET, BucketState, FactMatch, index_of
from memory.search.query import Query
from memory.search.turns import ThreadState, conversations_of, recall_turns
from reliant import llm
from reliant.lib import sql

MAX_UNLEARNED_TURNS = 100
MAX_RECALLED = 20

# One character more than is shown, so that the prompt can tell that a message was cut.
_TRANSCRIPT = f"""
SELECT id, substr(input, 1, {prompt.MAX_REPLAYED_CHARS + 1}),
    substr(output, 1, {prompt.MAX_REPLAYED_CHARS + 1}), CAST(created_at AS text)
FROM memory_turn WHERE thread_id = %(thread)s
ORDER BY created_at DESC, id DESC LIMIT {caching.MAX_REPLAYED_TURNS}
"""

_STILL_LEARNING = "learning.state IN ('open', 'pending', 'running', 'failed')"
# Only so does PostgreSQL stop early in a long thread. SQLite does by itself.
_ITS_TURNS = (
    f"""LATERAL (SELECT * FROM memory_turn WHERE thread_id = learning.thread_id
                 ORDER BY created_at DESC, id DESC LIMIT {MAX_UNLEARNED_TURNS})"""
    if sql.POSTGRESQL
    else "memory_turn"
)
_SAID = f"substr(input, 1, {prompt.MAX_UNLEARNED_CHARS + 1})"
_ANSWERED = f"substr(output, 1, {prompt.MAX_UNLEARNED_CHARS + 1})"
# As text, which both databases spell alike.
_DAY = "substr(CAST(created_at AS text), 1, 10)"

_UNLEARNED = f"""
SELECT turn.id, {_SAID}, {_ANSWERED}, {_DAY}
FROM memory_learning learning JOIN {_ITS_TURNS} turn ON turn.thread_id = learning.thread_id
WHERE learning.store_id = %(store)s AND {_STILL_LEARNING} AND learning.thread_id <> %(thread)s
    AND (learned_until IS NULL OR (created_at, turn.id) > (learned_until, learned_turn))
    AND turn.withheld = 0
ORDER BY created_at DESC, turn.id DESC LIMIT {MAX_UNLEARNED_TURNS}
"""

_LATEST_FOR_PROFILE = f"""
FROM memory_turn WHERE thread_id = learning.thread_id AND for_profile AND id > learning.learned_turn
ORDER BY id DESC LIMIT {MAX_UNLEARNED_TURNS}
"""
_FOR_PROFILE = (
    f"LATERAL (SELECT * {_LATEST_FOR_PROFILE}) turn ON true"
    if sql.POSTGRESQL
    else f"memory_turn turn ON turn.id IN (SELECT id {_LATEST_FOR_PROFILE})"
)
# Without replies, which may repeat what their own thread, store or tag does not share.
_UNLEARNED_BY_PROFILE = f"""
SELECT turn.id, {_SAID}, '', {_DAY}
FROM memory_learning learning JOIN {_FOR_PROFILE}
WHERE learning.store_id = %(store)s AND {_STILL_LEARNING} AND learning.thread_id <> %(thread)s
    AND turn.withheld = 0
ORDER BY created_at DESC, turn.id DESC LIMIT {MAX_UNLEARNED_TURNS}
"""
_OWN_UNLEARNED = f"""
SELECT turn.id, {_SAID}, {_ANSWERED}, {_DAY}
FROM memory_learning learning JOIN {_FOR_PROFILE}
WHERE learning.thread_id = %(thread)s AND {_STILL_LEARNING} AND turn.withheld = 0
ORDER BY created_at DESC, turn.id DESC
"""
# Two messages are the same if they begin alike for this long. Less than any is read in full.
_COMPARED_CHARS = 2000


def load(
    said: str,
    thread: ThreadState,
    *,
    window: Sequence[PastTurn] = (),
    replay: bool = False,
    recall: bool = False,
    buckets: Sequence[BucketState] = (),
    speaker: int | None = None,
    greeting: str = "",
    model: llm.ModelRef | None = None,
) -> Memory:
    """The door has read the states, and any `window`, in the statement that found its scope.

    A thread that is replayed recalls from all the conversations of its PAL's store. `greeting` is
    for one that has not been stored, and `model` decides how a transcript drops.
    """
    memory = Memory(window, states=buckets, speaker=speaker)
    if greeting:
        memory.transcript = [PastTurn(0, "", greeting)]
    if replay and thread.turn_count:
        _with_transcript(memory, thread, model)
    query = Query(said, for_prompt=True)
    _with_buckets(memory, query, thread.id)
    if recall and (window or replay):
        searched = _conversations(buckets) if replay else thread
        shown = list(filter(None, prompt.always_shown(memory)))
        if searched and len(shown) < searched.turn_count:
            memory.recalled = recall_turns(searched, query, shown, MAX_RECALLED)
    return memory


def load_beside(
    said: str, thread: ThreadState, buckets: Sequence[BucketState], held: Iterable[str]
) -> Memory:
    """For a caller with its own transcript. `held` are the person's messages in that."""
    openings = {_opening(text) for text in held}
    query = Query(said, for_prompt=True)
    memory = _with_buckets(Memory(states=buckets), query, thread.id)
    memory.unlearned = [turn for turn in memory.unlearned if _opening(turn.input) not in openings]
    if not thread.turn_count:
        return memory
    own = _oldest_first(_OWN_UNLEARNED, thread=thread.id)
    memory.window = [turn for turn in own if _opening(turn.input) not in openings]
    if memory.window or len(own) < thread.turn_count:
        found = recall_turns(thread, query, [], MAX_RECALLED + min(len(openings), MAX_RECALLED))
        theirs = {each.turn.pk for each in found if _opening(each.turn.input) in openings}
        memory.recalled = [
            each._replace(corrections=each.corrections - theirs)
            for each in found
            if each.turn.pk not in theirs
        ][:MAX_RECALLED]
    return memory


def _opening(message: str) -> str:
    return message[:_COMPARED_CHARS].strip()


def _with_transcript(memory: Memory, thread: ThreadState, model: llm.ModelRef | None) -> None:
    if rows := sql.fetch(_TRANSCRIPT, {"thread": thread.id}):
        latest = [PastTurn(pk, said, answered, at[:10]) for pk, said, answered, at in rows[::-1]]
        memory.transcript = caching.in_steps(latest, thread.turn_count, model)
        began = rows[len(memory.transcript) - 1][-1]
        memory.transcript_began = datetime.fromisoformat(began).replace(tzinfo=UTC)


def _with_buckets(memory: Memory, query: Query, thread_id: str) -> Memory:
    if buckets := memory.states:
        memory.unlearned = _unlearned(buckets, thread_id)
    memory.buckets = [index_of(bucket) for bucket in buckets]
    if sum(index.chars for index in memory.buckets) > SMALL_BUDGET:
        rank_facts(memory, query)
    return memory


def rank_facts(memory: Memory, query: Query) -> None:
    """Put the facts that bear on a query first. Loading does so only when they are many."""
    memory.buckets = [index_of(bucket, to_search=True) for bucket in memory.states]
    memory.relevant = _relevant_facts(memory, query)


def _conversations(buckets: Sequence[BucketState]) -> ThreadState | None:
    own = (each for each in buckets if each.model is MemoryStore and not each.is_profile)
    return next((conversations_of(store.id) for store in own), None)


def has_unlearned(store: str, thread: str) -> str:
    """SQL for a `BucketState`'s field, given SQL for the store's id and the door's own thread's."""
    others = f"learning.store_id = {store} AND learning.thread_id <> coalesce({thread}, '')"
    return f"EXISTS (SELECT 1 FROM memory_learning learning WHERE {others} AND {_STILL_LEARNING})"


def _unlearned(buckets: Sequence[BucketState], thread_id: str) -> list[PastTurn]:
    """Oldest first. A tag never carries one thread's words into another."""
    found: dict[int, PastTurn] = {}
    stores = [each for each in buckets if each.model is MemoryStore and each.has_unlearned]
    for store in stores:
        statement = _UNLEARNED_BY_PROFILE if store.is_profile else _UNLEARNED
        for turn in _oldest_first(statement, store=store.id, thread=thread_id):
            # A PAL's own store comes first, and has the reply too.
            found.setdefault(turn.id, turn)
    turns = list(found.values())
    return sorted(turns, key=lambda turn: (turn.day, turn.id)) if len(stores) > 1 else turns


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
