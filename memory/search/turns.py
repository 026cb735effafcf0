"""Finds the turns of one thread that matter to a query.

An index covers one thread at one revision, and gives only ids. Their text is read from the
database, within that thread, so no process can show a turn that another has deleted.
"""

import time
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from memory.models import ConversationThread, Turn, Withheld
from memory.ranking import Hit
from memory.search import cache, vectors
from memory.search.query import Query
from memory.search.thread_index import Indexed, ThreadIndex
from memory.search.turn_rows import of_store, read_turns, row_of, store_in
from reliant.lib import sql

# A correction may have been corrected in its turn. One that is further off than this is not shown.
_MAX_CORRECTION_STEPS = 3

# Deleting a conversation raises its store's revision. Hiding one is counted here.
_STORE_STATE = """
SELECT store.revision, count(c.hidden_at), sum(thread.revision),
       coalesce(sum(CASE WHEN c.hidden_at IS NULL THEN thread.turn_count END), 0)
FROM memory_memorystore store
LEFT JOIN pals_conversation c ON c.store_id = store.id
LEFT JOIN memory_conversationthread thread ON thread.id = c.id
WHERE store.id = %(store)s GROUP BY store.revision
"""


class ThreadState(NamedTuple):
    """Enough to tell whether an index of a thread is up to date."""

    id: str
    revision: Hashable
    turn_count: int


class Match(NamedTuple):
    turn: Turn
    hit: Hit


class Found(NamedTuple):
    matches: list[Match]
    # Some turns are not yet indexed by their words or their meaning.
    indexing: bool


class Recalled(NamedTuple):
    turn: Turn
    # None if it is here only because it corrects another.
    hit: Hit | None
    # The ids of later turns that it must not be shown without.
    corrections: frozenset[int]


def conversations_of(store_id: str) -> ThreadState:
    """A store's conversations, to be searched as one thread."""
    rows = sql.fetch(_STORE_STATE, {"store": store_id})
    *revision, turn_count = rows[0] if rows else (0,)
    return ThreadState(of_store(store_id), tuple(revision), turn_count)


def prepare_turns(thread_id: str) -> None:
    """Have a thread embedded before it is searched, because it has recall on."""
    vectors.request(ConversationThread, thread_id)


def find_turns(thread: ConversationThread | ThreadState, query: str, limit: int) -> Found:
    """At most `limit` turns, best first. `thread` must have been read for this request."""
    indexed, whole = _indexed(thread, query)
    indexing = not whole or vectors.are_owed(indexed.index)
    hits = Query(query).hits(indexed.index, limit)
    turns = read_turns(thread.id, [hit.id for hit in hits])
    return Found([Match(turns[hit.id], hit) for hit in hits if hit.id in turns], indexing)


def search_turns(thread: ConversationThread | ThreadState, query: str, limit: int) -> list[Match]:
    return find_turns(thread, query, limit).matches


def recall_turns(
    thread: ThreadState, query: Query, shown: Sequence[int], limit: int
) -> list[Recalled]:
    """From before the turns that are `shown` anyway. Best first, but each after its corrections.

    None is withheld, though its correction may be. A prompt then leaves it out.
    """
    indexed, _ = _indexed(thread, query.text)
    hits = query.hits(indexed.index, limit + len(shown))
    best = {hit.id: hit for hit in [hit for hit in hits if hit.id not in shown][:limit]}
    # A store's other conversations may have later turns than those.
    first = [] if store_in(thread.id) else shown[:1]
    stored = read_turns(thread.id, [*first, *best] if best else [])
    boundary = stored.pop(first[0], None) if first else None
    older: dict[int, Recalled] = {}
    known: dict[int, set[int]] = {}
    too_new: set[int] = set()
    withheld: dict[int, int] = {}
    for _ in range(_MAX_CORRECTION_STEPS):
        # A parallel call may have stored a later turn since the window was read.
        too_new |= {pk for pk, turn in stored.items() if boundary and turn.place > boundary.place}
        withheld |= {pk: turn.withheld for pk, turn in stored.items() if turn.withheld}
        turns = [turn for pk, turn in stored.items() if pk not in too_new and not turn.withheld]
        meaning = query.meaning if turns and indexed.index.has_vectors else None
        needs = indexed.corrections.of(list(map(row_of, turns)), indexed.index, meaning)
        unread: set[int] = set()
        for turn, its in zip(turns, needs, strict=True):
            older[turn.pk] = Recalled(turn, best.get(turn.pk), frozenset(its.known | its.guessed))
            known[turn.pk] = its.known
            unread |= its.known | its.guessed
        unread.difference_update(older, shown, too_new, withheld)
        if not (stored := read_turns(thread.id, list(unread))):
            break
    # On a mere guess, one of these would keep out every turn before it for ever.
    never_shown = {pk for pk, how in withheld.items() if how == Withheld.FOR_GOOD}
    ordered: dict[int, Recalled] = {}

    def take(turn_id: int) -> None:
        if (each := older.get(turn_id)) and turn_id not in ordered:
            for correction in sorted(each.corrections):
                take(correction)
            waived = too_new | (never_shown - known[turn_id])
            ordered[turn_id] = each._replace(corrections=each.corrections - waived)

    for turn_id in best:
        take(turn_id)
    return list(ordered.values())[:limit]


def _indexed(thread: ConversationThread | ThreadState, query: str) -> tuple[Indexed, bool]:
    def up_to_date(known: ThreadIndex | None) -> ThreadIndex:
        return (known or ThreadIndex(thread.id)).catch_up(thread.turn_count)

    started, revision = time.monotonic(), (thread.revision, vectors.model_name())
    return cache.get(thread.id, revision, up_to_date).to_search(query, started)
