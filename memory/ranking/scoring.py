"""BM25 over documents laid out in slots, with credit from neighbours, sittings and dates.

Documents take consecutive slots, and empty slots separate sittings. One convolution then lends a
word to the turns around it without reaching into another sitting.
"""

import math
from array import array

import numpy as np
from numpy.typing import NDArray

from memory.ranking.dates import Period

SATURATION = 1.0  # BM25's k1
LENGTH_PENALTY = 0.75  # BM25's b
# What one occurrence counts for, from two turns before it to two turns after. Later turns get
# more, as an answer follows its question. Together they lend less than a turn's own word is worth.
LENDING = np.array([0.1, 0.2, 1.0, 0.3, 0.15], np.float32)
REACH = len(LENDING) // 2
SITTING_WEIGHT = 0.3
MAX_RECENT_TERMS = 256

Scores = NDArray[np.float32]
# The slot of each occurrence of a word, and the word's weight.
Term = tuple[bytes, float]
# The slots that hold a term, and what each gains by it. Bytes, since joining them keeps the GIL.
Gains = tuple[bytes, bytes]


class Scorer:
    """An unchanging snapshot of an index's layout, so that scoring needs no lock."""

    def __init__(
        self,
        *,
        slots: "array[int]",
        lengths: "array[int]",
        dates: "array[int]",
        conversational: bool,
    ) -> None:
        self._conversational = conversational
        self._recent: dict[Term, Gains] = {}
        self._slots = np.array(slots, np.intp)
        self._calendar = np.array(dates, np.uint16).reshape(-1, 3).T.copy()
        self._width = slots[-1] + 1
        self._word_value = np.zeros(self._width, np.float32)
        self._word_value[self._slots] = _word_values(np.array(lengths, np.float32))
        opens_sitting = np.diff(self._slots, prepend=-2) > 1
        self._sitting = np.cumsum(opens_sitting) - 1
        self._sitting_of_slot = np.zeros(self._width, np.int32)
        self._sitting_of_slot[self._slots] = self._sitting
        self._sitting_word_value = _word_values(np.bincount(self._sitting, lengths).astype("f"))

    def scores(self, terms: list[Term], periods: list[Period]) -> Scores:
        """Each document's score, in the order they were added. Zero means no relevance."""
        if not self._conversational:
            return self._with_dates(self._by_own_words(terms), periods)
        by_slot = np.zeros(self._width, np.float32)
        by_sitting = np.zeros_like(self._sitting_word_value)
        for occurrences, weight in terms:
            slots = np.frombuffer(occurrences, np.uintc)
            frequency, rarity = self._frequency_and_rarity(slots)
            by_slot += _saturated(np.convolve(frequency, LENDING)[REACH:-REACH], weight * rarity)
            totals = _tally(self._sitting_of_slot.take(slots), len(by_sitting))
            by_sitting += _saturated(
                totals * self._sitting_word_value, weight * _rarity(totals > 0, len(totals))
            )
        scores = self._with_dates(by_slot[self._slots], periods)
        # A sitting on the subject lifts its relevant turns, and makes no other turn relevant.
        scores += SITTING_WEIGHT * by_sitting[self._sitting] * (scores > 0)
        return scores

    def _frequency_and_rarity(self, slots: NDArray[np.integer]) -> tuple[Scores, float]:
        counts = _tally(slots, self._width)
        return counts * self._word_value, _rarity(counts > 0, len(self._slots))

    def _by_own_words(self, terms: list[Term]) -> Scores:
        """In few passes, since on a busy server each lets go of the GIL and costs a switch."""
        found = [self._gains(term) for term in terms]
        slots = np.frombuffer(b"".join(slots for slots, _ in found), np.intp)
        gains = np.frombuffer(b"".join(gains for _, gains in found), np.float64)
        return np.bincount(slots, gains, self._width).astype(np.float32)

    def _gains(self, term: Term) -> Gains:
        if (gains := self._recent.get(term)) is None:
            frequency, rarity = self._frequency_and_rarity(np.frombuffer(term[0], np.uintc))
            slots = np.flatnonzero(frequency)
            values = _saturated(frequency[slots], term[1] * rarity).astype(np.float64)
            gains = slots.tobytes(), values.tobytes()
            if len(self._recent) >= MAX_RECENT_TERMS:
                self._recent.clear()
            self._recent[term] = gains
        return gains

    def _with_dates(self, scores: Scores, periods: list[Period]) -> Scores:
        for period in periods:
            within = self._within(period)
            scores += within * np.float32(_rarity(within, len(within)))
        return scores

    def _within(self, period: Period) -> NDArray[np.bool_]:
        within = np.ones(len(self._slots), np.bool_)
        for wanted, actual in zip(period, self._calendar, strict=True):
            if wanted:
                within &= actual == wanted
        return within


def best(scores: Scores, limit: int) -> NDArray[np.intp]:
    """The positions of the highest scores above zero, the later first among equals."""
    positions = np.flatnonzero(scores > 0)
    if len(positions) > limit:
        relevant = scores[positions]
        positions = positions[relevant >= np.sort(relevant)[-limit]]
    return positions[np.argsort(scores[positions], kind="stable")[::-1][:limit]]


def _tally(places: NDArray[np.integer], length: int) -> Scores:
    return np.bincount(places, minlength=length).astype(np.float32)


def _word_values(lengths: Scores) -> Scores:
    """What one occurrence is worth in texts of these lengths: less in a long one."""
    average = max(float(lengths.mean()), 1.0)
    return np.reciprocal(1 - LENGTH_PENALTY + LENGTH_PENALTY / average * lengths)


def _rarity(matches: NDArray[np.bool_], total: int) -> float:
    return math.log((total + 1) / (np.count_nonzero(matches) + 0.5))


def _saturated(frequency: Scores, weight: float) -> Scores:
    return np.float32(weight * (SATURATION + 1)) * frequency / (frequency + np.float32(SATURATION))
