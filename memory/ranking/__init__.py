"""Lexical ranking of turns and facts, in memory, with no model and no language setting.

Every word and statistic lives in one `Index`. Nothing here is cached across indexes, so one
person's text cannot affect another's results, and dropping an index drops its words.
"""

from memory.ranking.index import Document, Hit, Index
from memory.ranking.values import searchable_text

__all__ = ["Document", "Hit", "Index", "searchable_text"]
