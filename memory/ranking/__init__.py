"""Ranking turns and facts by their words and meaning, in memory, with no language setting.

Every word, vector and statistic lives in one `Index`. Nothing here is cached across indexes, so one
person's text cannot affect another's results, and dropping an index drops its words.
"""

from memory.ranking.index import Document, Hit, Index
from memory.ranking.meaning import Meaning
from memory.ranking.passages import meaning_of, vectors_of
from memory.ranking.values import searchable_text, statement

__all__ = [
    "Document",
    "Hit",
    "Index",
    "Meaning",
    "meaning_of",
    "searchable_text",
    "statement",
    "vectors_of",
]
