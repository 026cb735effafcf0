"""The index of one thread's turns, or of one store's or tag's facts."""

import threading
from array import array
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from memory.ranking.dates import periods
from memory.ranking.query import shorten, terms
from memory.ranking.scoring import REACH, Scorer, best
from memory.ranking.vocabulary import Vocabulary

# A longer silence ends a sitting, and the next turn is no neighbour of the last.
SITTING_GAP = timedelta(minutes=30)
_EMPTY_BYTES = 2000
_BYTES_PER_DOCUMENT = 60


class Document(NamedTuple):
    id: int
    text: str
    said_at: datetime


class Hit(NamedTuple):
    id: int
    score: float


class Index:
    """Documents in the order they were said. Any thread may search it or add to it.

    In a conversational index a turn is also found by the words of the turns around it.
    Results do not depend on how the documents were divided between calls to `add`.
    """

    def __init__(self, *, conversational: bool) -> None:
        self._conversational = conversational
        self._lock = threading.Lock()
        self._vocabulary = Vocabulary()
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
            for _, _, said_at in batch:
                self._dates.extend((said_at.year, said_at.month, said_at.day))
                self._times.append(said_at.timestamp())
            self._scorer = None

    def search(self, query: str, limit: int) -> list[Hit]:
        """At most `limit` documents with some relevance: best first, and later first in a tie."""
        query = shorten(query)
        with self._lock:
            ids = self._ids
            if limit <= 0 or not ids:
                return []
            found = terms(query, self._vocabulary)
            scorer = self._scorer = self._scorer or Scorer(
                slots=self._slots,
                lengths=self._lengths,
                dates=self._dates,
                conversational=self._conversational,
            )
        scores = scorer.scores(found, periods(query))
        positions = best(scores, limit)
        ranked = zip(positions.tolist(), scores[positions].tolist(), strict=True)
        return [Hit(ids[position], score) for position, score in ranked]

    def _drop_last(self, count: int) -> None:
        self._vocabulary.drop_from(self._slots[-count])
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
