"""The search indexes that this process has built lately.

An index holds a person's words, and another process may erase that person without telling this
one. So callers name the revision that they have just read from the database, and an index that
nobody asks for is dropped after `INDEX_IDLE_SECONDS`, whether or not another request comes.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, cast

from django.conf import settings

from reliant.lib import sql

_SWEEP_SECONDS = 1.0
_LEAST_INDEX_BYTES = 1024 * 1024


class Sized(Protocol):
    @property
    def size(self) -> int:
        """Roughly how many bytes it holds."""


_Index = TypeVar("_Index", bound=Sized)


@dataclass(slots=True)
class _Entry:
    revision: Hashable
    used_at: float = 0.0
    index: Sized | None = None
    size: int = 0
    building: threading.Lock = field(default_factory=threading.Lock)


class IndexCache:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()  # Least recently used first.
        self._size = 0
        self._sweeping = False

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def get(
        self, key: str, revision: Hashable, up_to_date: Callable[[_Index | None], _Index]
    ) -> _Index:
        """The index of the thread, store or tag whose id is `key`.

        `up_to_date` is given the one that is kept for this `revision`, if any, and returns it or
        another. Read `revision` before anything that it reads.
        """
        # Callers with one key wait here for whoever is building, who needs a connection to do it.
        sql.release_connection()
        entry = self._entry(key, revision)
        with entry.building:
            # Taken out meanwhile, so that a failure leaves no half-changed index behind.
            known, entry.index = cast(_Index | None, entry.index), None
            index = entry.index = up_to_date(known)
            self._weigh(key, entry, index.size)
        return index

    def still_holds(self, key: str, index: Sized) -> bool:
        """For one that grows outside `get`, which is weighed again."""
        entry = self._entries.get(key)
        if entry is None:
            return False
        with entry.building:
            if entry.index is index:
                self._weigh(key, entry, index.size)
            return entry.index is index

    def forget(self, key: str) -> None:
        with self._lock:
            if entry := self._entries.pop(key, None):
                self._size -= entry.size

    def _entry(self, key: str, revision: Hashable) -> _Entry:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None or entry.revision != revision:
                self.forget(key)
                entry = self._entries[key] = _Entry(revision)
            entry.used_at = time.monotonic()
            self._entries.move_to_end(key)
            if not self._sweeping:
                threading.Thread(target=self._sweep, name="index-sweeper", daemon=True).start()
                self._sweeping = True
            return entry

    def _weigh(self, key: str, entry: _Entry, size: int) -> None:
        with self._lock:
            if self._entries.get(key) is not entry:
                return
            self._size += size - entry.size
            entry.size = size
            # The last one stays even if it is too large alone: every call would build it again.
            while self._size > settings.INDEX_CACHE_BYTES and self._size > size:
                self.forget(next(k for k, e in self._entries.items() if e.size and e is not entry))

    def _sweep(self) -> None:
        while True:
            time.sleep(min(_SWEEP_SECONDS, settings.INDEX_IDLE_SECONDS))
            with self._lock:
                cutoff = time.monotonic() - settings.INDEX_IDLE_SECONDS
                while self._entries and next(iter(self._entries.values())).used_at <= cutoff:
                    self.forget(next(iter(self._entries)))
                if not self._entries:
                    self._sweeping = False
                    return


def max_index_bytes() -> int:
    """Less than the cache, so that the largest index outlasts other people's searches."""
    return max(_LEAST_INDEX_BYTES, int(settings.INDEX_CACHE_BYTES) * 3 // 4)


indexes = IndexCache()
get = indexes.get
forget = indexes.forget
still_holds = indexes.still_holds
