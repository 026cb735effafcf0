"""The vectors of one index, and how close each document is to a query.

A document has a vector for each passage, and scores as its best one. A turn's passages are of two
sides: what the person said, and the answer.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from memory.ranking.scoring import Scores

# With this many passages, half of their mean is taken to be what they have in common.
HALF_TRUSTED_PASSAGES = 8

# How many numbers a vector has, and how many of the vectors are of the first side.
_HEADER = struct.Struct("<HB")
_ABOUT = np.dtype([("position", np.int32), ("scale", np.float32), ("side", np.uint8)], align=True)

_Cosine = TypeVar("_Cosine", float, Scores)


class Meaning(NamedTuple):
    """A query's vector, of length 1."""

    vector: Scores
    # The cosine that its model gives to unrelated texts: near 0 for some, and 0.75 for others.
    baseline: float

    def above_baseline(self, cosine: _Cosine) -> _Cosine:
        """0 for unrelated texts, and 1 for the same."""
        return (cosine - self.baseline) / (1 - self.baseline)


def pack(vectors: Scores, said: int) -> bytes:
    """A document's vectors as they are stored, at a byte a number. The first `said` are a side."""
    if not len(vectors):
        return b""
    greatest = np.abs(vectors).max(axis=1, keepdims=True).clip(1e-9)
    values: NDArray[np.int8] = np.rint(127 * vectors / greatest).astype(np.int8)
    return _HEADER.pack(vectors.shape[1], said) + values.tobytes()


class Snapshot(NamedTuple):
    """Unchanging, so that scoring needs no lock."""

    values: NDArray[np.int8]
    about: NDArray[np.void]
    # For each side, the sum of its vectors and their number.
    sums: NDArray[np.float64]
    counts: NDArray[np.int64]

    def suit(self, meaning: Meaning) -> bool:
        return len(self.values) > 0 and self.values.shape[1] == len(meaning.vector)

    def scores(self, meaning: Meaning, documents: int) -> Scores:
        """How much closer each document is to the query than they are in general.

        Each side's mean is taken from its vectors, and the person's from the query. So what all
        turns share, such as a greeting or the keys of a schema, counts for nothing.
        """
        weights = self.counts + HALF_TRUSTED_PASSAGES
        means = self.sums / weights[:, None]
        query = (meaning.vector - means[0]).astype(np.float32)
        # What is not taken off leaves its part of the baseline.
        left = HALF_TRUSTED_PASSAGES / weights
        offsets = (means @ query + meaning.baseline * left[0] * left).astype(np.float32)
        products = _products(self.values, self.about, query) - offsets.take(self.about["side"])
        scores = _best_of_each(products, self.about, documents)
        return np.nan_to_num(scores, copy=False, neginf=0) / np.float32(1 - meaning.baseline)

    def closeness(self, meaning: Meaning, positions: NDArray[np.intp], documents: int) -> Scores:
        """For these documents, whatever the others say."""
        wanted = np.zeros(documents, np.bool_)
        wanted[positions] = True
        rows = np.flatnonzero(wanted.take(self.about["position"]))
        about = self.about[rows]
        cosines = _products(self.values[rows], about, meaning.vector)
        best = _best_of_each(cosines, about, documents)[positions]
        return meaning.above_baseline(best)

    def said(self, positions: NDArray[np.intp]) -> dict[int, Scores]:
        """For those of these documents that have one, the vector of their first passage."""
        wanted = np.isin(self.about["position"], positions) & (self.about["side"] == 0)
        about = self.about[wanted]
        vectors = self.values[wanted] * about["scale"][:, None]
        return dict(zip(about["position"].tolist()[::-1], vectors[::-1], strict=True))


def _products(values: NDArray[np.int8], about: NDArray[np.void], query: Scores) -> Scores:
    # Unlike `@`, it makes no copy of the bytes as floats and starts no threads.
    products: Scores = np.einsum("ij,j->i", values, query) * about["scale"]
    return products


def _best_of_each(products: Scores, about: NDArray[np.void], documents: int) -> Scores:
    best = np.full(documents, -np.inf, np.float32)
    np.maximum.at(best, about["position"].astype(np.intp), products)
    return best


class Vectors:
    """They arrive later than their documents, in any order. The index's lock guards this."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        # For each document, 1 until it has been given its vectors.
        self._awaited = bytearray()
        self._clear(0)

    def __len__(self) -> int:
        return self._rows

    @property
    def size(self) -> int:
        return self._values.nbytes + self._about.nbytes + self._sums.nbytes

    def expect(self, documents: int) -> None:
        self._awaited += b"\1" * documents

    def awaited(self, limit: int) -> list[int]:
        """Positions, the latest first."""
        found, end = list[int](), len(self._awaited)
        while len(found) < limit and (end := self._awaited.rfind(1, 0, end)) >= 0:
            found.append(end)
        return found

    def add(self, packed: Mapping[int, bytes]) -> None:
        pieces, rows = list[bytes](), list[tuple[int, int, bool]]()
        for position, stored in packed.items():
            if not self._awaited[position]:
                continue
            self._awaited[position] = 0
            if not stored:
                continue
            width, said = _HEADER.unpack_from(stored)
            if not self._rows and not rows:
                self._clear(width)
            # A provider may serve another model under the old name.
            if width == self._values.shape[1]:
                pieces.append(stored[_HEADER.size :])
                rows += [(position, 0, n >= said) for n in range(len(pieces[-1]) // width)]
        if rows:
            values = np.frombuffer(b"".join(pieces), np.int8).reshape(len(rows), -1)
            about = np.array(rows, _ABOUT)
            squares = np.einsum("ij,ij->i", values, values, dtype=np.float32)
            about["scale"] = 1 / np.sqrt(squares.clip(1))
            self._append(values, about)

    def drop_from(self, position: int) -> None:
        del self._awaited[position:]
        self._keep(self._about["position"][: self._rows] < position)

    def snapshot(self) -> Snapshot:
        rows = slice(self._rows)
        return Snapshot(self._values[rows], self._about[rows], self._sums, self._counts)

    def _clear(self, width: int) -> None:
        self._rows = 0
        self._values, self._about = np.empty((0, width), np.int8), np.empty(0, _ABOUT)
        self._sums, self._counts = np.zeros((2, width)), np.zeros(2, np.int64)

    def _append(self, values: NDArray[np.int8], about: NDArray[np.void]) -> None:
        start, end = self._rows, self._rows + len(values)
        max_rows = self._max_bytes // (values.shape[1] + _ABOUT.itemsize)
        if end > len(self._values):
            self._move(np.arange(start), room=max(end, min(end + end // 4, max_rows)))
        # Past the end of every snapshot.
        self._values[start:end], self._about[start:end], self._rows = values, about, end
        self._count(values, about, 1)
        if end > max_rows:
            # A tenth more than needed, so that the next document does not copy them all again.
            positions = self._about["position"][:end]
            last_dropped = int(np.sort(positions)[end - 1 - max_rows * 9 // 10])
            self._awaited[:last_dropped] = bytes(last_dropped)
            self._keep(positions > last_dropped)

    def _keep(self, kept: NDArray[np.bool_]) -> None:
        if len(dropped := np.flatnonzero(~kept)):
            self._count(self._values[dropped], self._about[dropped], -1)
            self._rows -= len(dropped)
            self._move(np.flatnonzero(kept), room=len(kept))

    def _move(self, rows: NDArray[np.intp], room: int) -> None:
        """To new arrays, since a search may be reading the old ones."""
        values, about = np.empty((room, self._values.shape[1]), np.int8), np.empty(room, _ABOUT)
        # In its default mode, `take` copies everything twice.
        self._values.take(rows, axis=0, out=values[: self._rows], mode="clip")
        about[: self._rows] = self._about[rows]
        self._values, self._about = values, about

    def _count(self, values: NDArray[np.int8], about: NDArray[np.void], sign: int) -> None:
        of_side = about["side"] == np.arange(2)[:, None]
        weights = (of_side * about["scale"]).astype(np.float64)
        self._sums = self._sums + sign * np.einsum("si,ij->sj", weights, values)
        self._counts = self._counts + sign * of_side.sum(axis=1)
