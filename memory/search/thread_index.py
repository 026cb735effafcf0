"""The index of one thread, kept up with its turns without making a call wait long."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Self

from django.db import connections

from memory.models import ConversationThread, Turn
from memory.ranking import Index
from memory.search import cache, scan, turn_rows, vectors
from memory.search.corrections import Corrections
from memory.search.turn_rows import Row
from reliant.lib import sql

# A long thread is read in pages, and no connection is held between them.
PAGE_TURNS = 200
REWIND_TURNS = 100
# What a request indexes by itself, in about a quarter of a second. The rest is left to a thread.
INLINE_TURNS = 2500
INLINE_CHARS = 750_000
# Counted from the start of the search.
SCAN_SECONDS = 0.6
# After this much text, indexing lets the process's other threads run.
_SLICE_CHARS = 4000
_BYTES_PER_PLACE = 150

_one_build_at_a_time = threading.Lock()
# Building waits for these, since a call is waiting for each.
_scans: set[object] = set()

logger = logging.getLogger(__name__)


class Indexed:
    """Some turns, ready to be searched."""

    def __init__(self) -> None:
        self.index = Index(conversational=True, max_bytes=cache.max_index_bytes())
        self.corrections = Corrections()

    def add(self, rows: Sequence[Row], replacing: int = 0) -> None:
        self.index.add(map(turn_rows.document, rows), replacing=replacing)
        for row in rows:
            self.corrections.note(row)


class ThreadIndex:
    """If its words outgrow one index, it leaves out the oldest turns."""

    def __init__(self, thread_id: str) -> None:
        self._thread_id = thread_id
        self._vectors = vectors.Reader(ConversationThread, thread_id, Turn)
        # Held for each step that changes the index.
        self._changing = threading.Lock()
        self._wanted = 0
        # None while turns are missing from it.
        self._ready: Indexed | None = None
        self._unfinished = self._building = False
        self._next_scan_at = 0.0
        self._start_over(left_out=0)

    @property
    def size(self) -> int:
        indexed = self._indexed
        return indexed.index.size + indexed.corrections.size + _BYTES_PER_PLACE * len(self._latest)

    def catch_up(self, turn_count: int) -> Self:
        """Do what is quick towards having that many turns, and their vectors."""
        self._wanted = turn_count
        if self._building and not self._ready:
            return self
        with self._changing:
            chars = 0
            while 0 < self._missing <= INLINE_TURNS and chars < INLINE_CHARS:
                for done in self._read_page():
                    if (chars := chars + done) >= INLINE_CHARS:
                        break
            self._ready = self._indexed if self._missing <= 0 else None
            self._unfinished = not self._ready or self._read_vectors(self._indexed)
        return self

    def to_search(self, query: str, started: float) -> tuple[Indexed, bool]:
        """What to search after `catch_up`, and whether that is the whole index."""
        ready = self._ready
        indexed = ready or self._likely_turns(query, started + SCAN_SECONDS)
        if self._unfinished and not self._building:
            with self._changing:
                if not self._building:
                    self._building = True
                    threading.Thread(target=self._build, name="index-builder", daemon=True).start()
        return indexed, ready is not None

    @property
    def _missing(self) -> int:
        return self._wanted - self._left_out - len(self._indexed.index)

    def _start_over(self, left_out: int) -> None:
        self._ready, self._indexed, self._left_out = None, Indexed(), left_out
        # The places of the latest turns here, after that of the turn before them.
        first = turn_rows.place_of_turn(self._thread_id, left_out)
        self._latest = deque([first], maxlen=1 + REWIND_TURNS)
        self._is_new, self._has_rewound = True, False

    def _read_page(self) -> Iterator[int]:
        """Yields how many characters it has indexed, wherever it may be stopped."""
        rows = turn_rows.after(self._thread_id, self._latest[-1], PAGE_TURNS)
        replacing = 0
        if not rows and self._is_new:
            # Turns were deleted since they were counted.
            self._wanted -= self._missing
        elif not rows and self._has_rewound:
            self._start_over(self._left_out)
        elif not rows:
            # A turn went in before the end. One from a slow call is not far back.
            self._has_rewound = True
            before, *known = self._latest
            rows = turn_rows.after(self._thread_id, before, PAGE_TURNS)
            # Only those from the first that has moved are indexed again.
            pairs = zip(rows, known, strict=False)
            same = len(list(takewhile(lambda pair: pair[0].place == pair[1], pairs)))
            rows, replacing = rows[same:], len(known) - same
            for _ in range(replacing):
                self._latest.pop()
        # What is replaced goes in one step, so that no search finds it missing.
        for some in [rows] if replacing else _slices(rows):
            self._indexed.add(some, replacing)
            self._latest.extend(row.place for row in some)
            if self._indexed.index.is_full and (fit := len(self._indexed.index)) > 1:
                # With room to grow, or every new turn would start it over.
                self._start_over(max(self._left_out + 1, self._wanted - fit * 3 // 4 - 1))
                return
            if self._missing <= 0:
                self._is_new = self._has_rewound = False
            yield sum(row.chars for row in some)

    def _read_vectors(self, indexed: Indexed) -> bool:
        """As many as are quick to read. Says whether more may be stored."""
        pages = range(INLINE_TURNS // vectors.PAGE_VECTORS + 1)
        return all(self._vectors.read_page(indexed.index) for _ in pages)

    def _likely_turns(self, query: str, deadline: float) -> Indexed:
        started, token = time.monotonic(), object()
        # Calls that come back to back get only the latest turns, or the build would never end.
        thorough = started >= self._next_scan_at
        if thorough:
            self._next_scan_at = deadline + SCAN_SECONDS
            _scans.add(token)
        try:
            indexed = Indexed()
            indexed.add(scan.likely_turns(self._thread_id, query, deadline if thorough else 0))
            self._read_vectors(indexed)
        finally:
            _scans.discard(token)
        return indexed

    def _build(self) -> None:
        try:
            with _one_build_at_a_time:
                # An index that was dropped, as by an erasure, reads no more.
                while cache.still_holds(self._thread_id, self) and self._build_on():
                    sql.release_connection()
        except Exception:
            logger.exception("building an index failed")
            cache.forget(self._thread_id)
        finally:
            self._building = False
            connections.close_all()

    def _build_on(self) -> bool:
        with self._changing:
            if self._missing > 0:
                for _ in self._read_page():
                    time.sleep(0)
                    while _scans:
                        time.sleep(0.01)
                return True
            self._ready = self._indexed
            self._unfinished = self._vectors.read_page(self._indexed.index)
        time.sleep(0.001)
        return self._unfinished


def _slices(rows: list[Row]) -> Iterator[list[Row]]:
    start = chars = 0
    for end, row in enumerate(rows, 1):
        if (chars := chars + row.chars) >= _SLICE_CHARS or end == len(rows):
            yield rows[start:end]
            start, chars = end, 0
