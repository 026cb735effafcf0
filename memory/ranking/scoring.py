"""BM25 over documents laid out in slots, with credit from neighbours, sittings and dates.

Documents take consecutive slots, and empty slots separate sittings. One convolution then lends a
word to the turns around it without reaching into another sitting.
"""

import math
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memory.ranking.dates import Period

SATURATION = 0.8  # BM25's k1
LENGTH_PENALTY = 0.75  # BM25's b
# What one occurrence counts for, from two turns before it to two turns after. Later turns get
# more, as an answer follows its question. Together they lend less than a turn's own word is worth.
LENDING = np.array([0.1, 0.2, 1.0, 0.3, 0.15], np.float32)
REACH = len(LENDING) // 2
SITTING_WEIGHT = 0.4
# People open a sitting with their news, or with what they came for.
OPENING_WEIGHT = 1.25
RELATIVE_WEIGHT = 0.5
# As much as a word that is said over and over can gain.
DATE_WEIGHT = 2.0
MAX_RECENT_TERMS = 256

Scores = NDArray[np.float32]
# The slots that hold a term, and what each gains by it. Bytes, since joining them keeps the GIL.
# Then the term's rarity.
Gains = tuple[bytes, bytes, float]


class Term(NamedTuple):
    """A word of the query: the slot of each occurrence of it, and of its relatives."""

    own: bytes
    related: bytes
    weight: float


class Matched(NamedTuple):
    """For each document, in the order they were added."""

    # Zero means no relevance. One of average length that has each term once scores about `total`.
    scores: Scores
    # The rarity of the terms that it has itself, however long it is.
    held: Scores
    # The rarity of all the terms.
    total: float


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
        has_others = np.bincount(self._sitting).take(self._sitting) > 1
        self._sitting_weight = np.float32(SITTING_WEIGHT) * has_others
        self._own_weight = np.where(opens_sitting & has_others, OPENING_WEIGHT, 1).astype("f")
        self._openings = self._slots[opens_sitting]
        self._sitting_word_value = _word_values(np.bincount(self._sitting, lengths).astype("f"))

    @property
    def greatest_rarity(self) -> float:
        """That of a word that was never said."""
        return _rarity(0, len(self._slots))

    def match(self, terms: list[Term], periods: list[Period]) -> Matched:
        if not self._conversational:
            matched = self._by_own_words(terms)
            return matched._replace(scores=self._with_dates(matched.scores, periods))
        held = np.zeros(self._width, np.float32)
        by_slot = np.zeros(self._width, np.float32)
        by_sitting = np.zeros_like(self._sitting_word_value)
        total = 0.0
        for term in terms:
            counts, rarity = self._counts_and_rarity(term)
            total += rarity
            held += np.float32(rarity) * (counts > 0)
            lent = np.convolve(counts * self._word_value, LENDING)[REACH:-REACH]
            by_slot += _saturated(lent, rarity)
            totals = np.add.reduceat(counts, self._openings)
            among_sittings = term.weight * _rarity(np.count_nonzero(totals), len(totals))
            by_sitting += _saturated(totals * self._sitting_word_value, among_sittings)
        scores = self._with_dates(by_slot[self._slots], periods)
        # A sitting on the subject lifts its relevant turns, and makes no other turn relevant.
        scores += self._sitting_weight * by_sitting[self._sitting] * (scores > 0)
        return Matched(scores * self._own_weight, held[self._slots], total)

    def _counts_and_rarity(self, term: Term) -> tuple[Scores, float]:
        counts = _tally(term.own, self._width)
        holders = np.count_nonzero(counts)
        if term.related:
            counts += RELATIVE_WEIGHT * _tally(term.related, self._width)
        return counts, term.weight * _rarity(holders or np.count_nonzero(counts), len(self._slots))

    def _by_own_words(self, terms: list[Term]) -> Matched:
        """In few passes, since on a busy server each lets go of the GIL and costs a switch."""
        found = [self._gains(term) for term in terms]
        slots = np.frombuffer(b"".join(slots for slots, _, _ in found), np.intp)
        gains = np.frombuffer(b"".join(gains for _, gains, _ in found), np.float64)
        scores = np.bincount(slots, gains, self._width).astype(np.float32)
        rarities = [rarity for _, _, rarity in found]
        each = np.repeat(rarities, [len(its) // gains.itemsize for _, its, _ in found] or 0)
        held = np.bincount(slots, each, self._width).astype(np.float32)
        return Matched(scores, held, sum(rarities))

    def _gains(self, term: Term) -> Gains:
        if (gains := self._recent.get(term)) is None:
            counts, rarity = self._counts_and_rarity(term)
            slots = np.flatnonzero(counts)
            values = _saturated(counts[slots] * self._word_value[slots], rarity).astype(np.float64)
            gains = slots.tobytes(), values.tobytes(), rarity
            if len(self._recent) >= MAX_RECENT_TERMS:
                self._recent.clear()
            self._recent[term] = gains
        return gains

    def _with_dates(self, scores: Scores, periods: list[Period]) -> Scores:
        for period in periods:
            within = self._within(period)
            rarity = _rarity(np.count_nonzero(within), len(within))
            scores += within * np.float32(DATE_WEIGHT * rarity)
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
        positions = positions[relevant >= np.partition(relevant, -limit)[-limit]]
    return positions[np.argsort(scores[positions], kind="stable")[::-1][:limit]]


def _tally(slots: bytes, length: int) -> Scores:
    return np.bincount(np.frombuffer(slots, np.uintc), minlength=length).astype(np.float32)


def _word_values(lengths: Scores) -> Scores:
    """What one occurrence is worth in texts of these lengths: less in a long one."""
    average = max(float(lengths.mean()), 1.0)
    return np.reciprocal(1 - LENGTH_PENALTY + LENGTH_PENALTY / average * lengths)


def _rarity(holders: int | np.integer, total: int) -> float:
    return math.log((total + 1) / (holders + 0.5))


def _saturated(frequency: Scores, weight: float) -> Scores:
    return np.float32(weight * (SATURATION + 1)) * frequency / (frequency + np.float32(SATURATION))
