"""Where words were said, at eight bytes an occurrence and nothing for the word itself."""

from array import array
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from Stemmer import Stemmer

from memory.ranking.languages import ENGLISH

_LISTS = 256
_SLOT_BITS = 26
_SLOT = (1 << _SLOT_BITS) - 1
_BYTES_PER_LIST = 150


class Codes:
    """Keeps 46 bits of the hash of each word's English stem: 8 choose a list, 38 are in its entry.

    The rest of the entry is the slot.
    """

    def __init__(self) -> None:
        self._lists: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        self._count = 0

    @property
    def size(self) -> int:
        return 8 * self._count + _BYTES_PER_LIST * len(self._lists)

    def add(self, words: list[str], slot: int) -> None:
        for code in _hashes(words) if words else ():
            self._lists[code % _LISTS].append(code & ~_SLOT | slot)
        self._count += len(words)

    def drop_from(self, slot: int) -> None:
        for number, entries in list(self._lists.items()):
            while entries and entries[-1] & _SLOT >= slot:
                entries.pop()
                self._count -= 1
            if not entries:
                del self._lists[number]

    def slots(self, word: str) -> bytes:
        """As C unsigned integers."""
        if not self._count:
            return b""
        [code] = _hashes([word])
        if not (entries := self._lists.get(code % _LISTS)):
            return b""
        # With the hash cancelled out, what is left of the word's own entries is their slots.
        left = (np.array(entries, np.int64) ^ (code & ~_SLOT)).view(np.uint64)
        return left[left <= _SLOT].astype(np.uintc).tobytes()

    def count(self, word: str) -> int:
        return len(self.slots(word)) // np.dtype(np.uintc).itemsize


def _hashes(words: list[str]) -> Iterable[int]:
    return map(hash, Stemmer(ENGLISH, 0).stemWords(words))
