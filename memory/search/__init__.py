"""Finding what bears on a query among a thread's turns or a bucket's facts.

Both are ranked by `memory.ranking`, in indexes that `cache` keeps and `vectors` feeds. `turns` and
`buckets` differ in how they learn what has changed in the database.
"""

from memory.search import cache, turn_rows
from memory.search.buckets import prepare_facts, search_facts
from memory.search.turns import prepare_turns, search_turns

__all__ = ["forget", "prepare_facts", "prepare_turns", "search_facts", "search_turns"]


def forget(key: str) -> None:
    """Drop what this process has indexed of a thread, a tag, or a store and its conversations."""
    cache.forget(key)
    cache.forget(turn_rows.of_store(key))
