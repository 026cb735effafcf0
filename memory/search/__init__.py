"""Finding what bears on a query among a thread's turns or a bucket's facts.

Both are ranked by `memory.ranking`, in indexes that `cache` keeps. `turns` and `buckets` differ in
how they learn what has changed in the database.
"""

from memory.search.buckets import search_facts
from memory.search.cache import forget
from memory.search.turns import search_turns

__all__ = ["forget", "search_facts", "search_turns"]
