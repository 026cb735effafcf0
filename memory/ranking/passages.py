"""What an embedding model is given of a document or a query."""

import re
import textwrap
from collections.abc import Sequence

import numpy as np

from memory.ranking.languages import is_english
from memory.ranking.meaning import Meaning, pack
from reliant.llm.embedders import Embedder

# One vector blurs a longer text, and small models were trained on none.
PASSAGE_CHARS = 400
# The start of a long answer says what it is about. Its words are all indexed.
MAX_PASSAGES_SAID = 12
MAX_PASSAGES_ANSWERED = 4
MAX_QUERY_CHARS = 800

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")


def vectors_of(embedder: Embedder, documents: Sequence[tuple[str, str]]) -> list[bytes]:
    """For each pair of what was said and what was answered, its vectors as they are stored."""
    sides = [
        (
            _passages(embedder, said, MAX_PASSAGES_SAID),
            _passages(embedder, answered, MAX_PASSAGES_ANSWERED),
        )
        for said, answered in documents
    ]
    vectors = embedder.embed([text for said, answered in sides for text in (*said, *answered)])
    ends = np.cumsum([len(said) + len(answered) for said, answered in sides])
    each = zip(np.split(vectors, ends), sides, strict=False)
    return [pack(own, len(said)) for own, (said, _) in each]


def meaning_of(embedder: Embedder, query: str) -> Meaning | None:
    """None if the model cannot read it."""
    if len(query) > MAX_QUERY_CHARS:
        query = f"{query[: MAX_QUERY_CHARS // 2]}\n{query[-MAX_QUERY_CHARS // 2 :]}"
    if not _reads(embedder, query):
        return None
    return Meaning(embedder.embed_query(query), embedder.baseline)


def _passages(embedder: Embedder, text: str, limit: int) -> list[str]:
    passages: list[str] = []
    for sentence in _SENTENCE_END.split(text[: limit * PASSAGE_CHARS]):
        for piece in textwrap.wrap(sentence, PASSAGE_CHARS):
            if passages and len(passages[-1]) + len(piece) < PASSAGE_CHARS:
                passages[-1] += f" {piece}"
            else:
                passages.append(piece)
    return [passage for passage in passages[:limit] if _reads(embedder, passage)]


def _reads(embedder: Embedder, text: str) -> bool:
    """To an English model, all texts in another language mean much the same."""
    if not any(map(str.isalpha, text)):
        return False
    return not embedder.english_only or is_english(text, embedder.knows_word)
