"""Finding what bears on a query among a thread's turns or a bucket's facts.

Both are ranked by `memory.ranking`, in indexes that `cache` keeps and `vectors` feeds. `turns` and
`buckets` differ in how they learn what has changed in the database.
"""

from memory.search.buckets import prepare_facts, search_facts
from memory.search.cache import forget
from memory.search.turns import prepare_turns, search_turns

__all__ = ["forget", "prepare_facts", "prepare_turns", "search_facts", "search_turns"]
