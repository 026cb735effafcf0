"""The index of one thread's turns, or of one store's or tag's facts."""

import math
import threading
from array import array
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from memory.ranking.dates import periods
from memory.ranking.languages import is_small_talk
from memory.ranking.meaning import Meaning, Vectors
from memory.ranking.query import shorten, terms
from memory.ranking.scoring import REACH, Scorer, best
from memory.ranking.vocabulary import Vocabulary

# A longer silence ends a sitting, and the next turn is no neighbour of the last.
SITTING_GAP = timedelta(minutes=30)
_EMPTY_BYTES = 2000
_BYTES_PER_DOCUMENT = 80
DEFAULT_MAX_BYTES = 192 * 1024 * 1024
# A dictionary of words may fill about a tenth of an index.
_BYTES_FOR_EACH_WORD = 2000

# The least closeness in meaning, and the least score, by which a search finds a document that has
# none of its words.
FOUND_BY_MEANING = 0.1
# A prompt takes only what is clearly related: this close in meaning, or with this share of the
# query's words, or with a rare word, however long the query is.
CLEAR_MEANING = 0.15
CLEAR_SHARE = 0.5
# How much the scores of unrelated documents vary.
NOISE = 0.06
# Where no vector can speak against a document, a smaller share or a commoner word is enough.
FAIR_SHARE = 0.25
_IN_UNDER_HALF = math.log(2)
# How many of the best are checked against those, at least.
_CANDIDATES = 200


class Document(NamedTuple):
    id: int
    text: str
    said_at: datetime


class Hit(NamedTuple):
    id: int
    # The sum of the two below.
    score: float
    # About the share of the query's words that it has, with rare words counting for more.
    by_words: float
    # How much closer it is in meaning than the others are. 0 without a vector.
    by_meaning: float


class Index:
    """Documents in the order they were said. Any thread may search it or add to it.

    In a conversational index a turn is also found by the words of the turns around it.
    Results do not depend on how the documents were divided between calls to `add`.

    Half of `max_bytes` is for vectors, and the oldest documents lose theirs when it is used up.
    The other half is for words: whoever adds documents should stop when the index `is_full`.
    """

    def __init__(self, *, conversational: bool, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        self._max_bytes = max_bytes
        self._conversational = conversational
        self._lock = threading.Lock()
        self._vocabulary = Vocabulary(max_bytes // _BYTES_FOR_EACH_WORD)
        self._vectors = Vectors(max_bytes // 2)
        self._ids = array("q")
        self._slots = array("I")
        self._lengths = array("I")
        self._dates = array("H")  # Each document's year, month and day in turn.
        self._times = array("d")
        self._scorer: Scorer | None = None

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def size(self) -> int:
        """Roughly how many bytes the index holds."""
        return self._size_of_words + self._vectors.size

    @property
    def is_full(self) -> bool:
        return self._size_of_words > self._max_bytes // 2

    @property
    def _size_of_words(self) -> int:
        return _EMPTY_BYTES + self._vocabulary.size + _BYTES_PER_DOCUMENT * len(self)

    def add(self, documents: Iterable[Document], *, replacing: int = 0) -> None:
        """Append documents in the given order, in place of the last `replacing` ones."""
        # Read first: a source that is slow or fails must not block searches or be half added.
        batch = list(documents)
        if not batch and not replacing:
            return
        ids = array("q", [document.id for document in batch])
        with self._lock:
            if replacing:
                self._drop_last(replacing)
            slots = self._next_slots(batch)
            self._lengths.extend(self._vocabulary.add([document.text for document in batch], slots))
            self._slots.extend(slots)
            self._ids.extend(ids)
            self._vectors.expect(len(batch))
            for _, _, said_at in batch:
                self._dates.extend((said_at.year, said_at.month, said_at.day))
                self._times.append(said_at.timestamp())
            self._scorer = None

    def without_vectors(self, limit: int) -> dict[int, int]:
        """The latest documents that are still to be given vectors: each one's id by position."""
        with self._lock:
            return {position: self._ids[position] for position in self._vectors.awaited(limit)}

    def add_vectors(self, packed: Mapping[int, bytes]) -> None:
        """By the positions that `without_vectors` gave, with no document replaced since."""
        with self._lock:
            self._vectors.add(packed)

    @property
    def has_vectors(self) -> bool:
        return bool(self._vectors)

    def search(
        self, query: str, limit: int, meaning: Meaning | None = None, *, for_prompt: bool = False
    ) -> list[Hit]:
        """At most `limit` documents with some relevance: best first, and later first in a tie.

        Words are scored as a share of the query, so they lead where a document has most of it, and
        leave the order to meaning where the best has only a word or two.
        """
        query = shorten(query)
        if for_prompt and is_small_talk(query):
            return []
        with self._lock:
            ids = self._ids
            if limit <= 0 or not ids:
                return []
            found, unsaid = terms(query, self._vocabulary)
            scorer = self._scorer = self._scorer or Scorer(
                slots=self._slots,
                lengths=self._lengths,
                dates=self._dates,
                conversational=self._conversational,
            )
            vectors = self._vectors.snapshot()
        matched, held, rarity = scorer.match(found, periods(query))
        scores = by_words = matched / np.float32(rarity + unsaid * scorer.greatest_rarity or 1)
        related = by_words > 0
        if for_prompt:
            related = (held >= _rare(len(held))) | (by_words >= CLEAR_SHARE)
        left_to_words = np.ones(len(by_words), np.bool_)
        if meaning and vectors.suit(meaning):
            by_meaning = vectors.scores(meaning, len(by_words))
            left_to_words = by_meaning == 0
            # What has the query's words is not lost for meaning something else.
            scores = np.maximum(by_words + by_meaning, by_words / 4)
            candidates = best(scores, max(limit, _CANDIDATES))
            floor = CLEAR_MEANING if for_prompt else FOUND_BY_MEANING
            close = candidates[vectors.closeness(meaning, candidates, len(by_words)) >= floor]
            least = _by_chance(len(scores)) if for_prompt else FOUND_BY_MEANING
            related[close] |= scores[close] >= least
        related |= left_to_words & ((held >= _IN_UNDER_HALF) | (by_words >= FAIR_SHARE))
        positions = best(scores * related, limit)
        columns = positions.tolist(), scores[positions].tolist(), by_words[positions].tolist()
        return [
            Hit(ids[position], score, words, score - words)
            for position, score, words in zip(*columns, strict=True)
        ]

    def likeness(
        self, ids: Sequence[int], others: Sequence[int], meaning: Meaning | None
    ) -> list[list[float | None]]:
        """How close what each document said is to what each other did, or None with no vector."""
        if not (meaning and ids and others):
            return [[None] * len(others) for _ in ids]
        with self._lock:
            every, vectors = np.array(self._ids), self._vectors.snapshot()
        positions = np.flatnonzero(np.isin(every, [*ids, *others]))
        said = {int(every[at]): vector for at, vector in vectors.said(positions).items()}

        def of(one: int, other: int) -> float | None:
            if one in said and other in said:
                return meaning.above_baseline(float(said[one].dot(said[other])))
            return None

        return [[of(one, other) for other in others] for one in ids]

    def _drop_last(self, count: int) -> None:
        self._vocabulary.drop_from(self._slots[-count])
        self._vectors.drop_from(len(self) - count)
        self._ids = self._ids[:-count]  # A copy, since a search may be reading it.
        del self._slots[-count:], self._lengths[-count:], self._times[-count:]
        del self._dates[-3 * count :]

    def _next_slots(self, batch: list[Document]) -> list[int]:
        slots = []
        slot = self._slots[-1] if self._slots else -1
        previous = self._times[-1] if self._times else None
        for document in batch:
            time = document.said_at.timestamp()
            silence = 0 if previous is None else abs(time - previous)
            new_sitting = self._conversational and silence > SITTING_GAP.total_seconds()
            slot += 1 + REACH if new_sitting else 1
            slots.append(slot)
            previous = time
        return slots


def _by_chance(documents: int) -> float:
    """About the best score among that many unrelated documents."""
    return NOISE * math.sqrt(2 * math.log(documents + 1))


def _rare(documents: int) -> float:
    """The rarity of a word that three documents have, or one in a thousand."""
    return max(_IN_UNDER_HALF, math.log((documents + 1) / max(4, documents / 1000)))
