"""Every text that a caller sends carries a mark that says whose it is, and when it was sent.

So any prompt, result or row can be judged alone, and nothing is kept for each call.
"""

import re
import threading
from contextlib import contextmanager
from typing import NamedTuple

_MARK = re.compile(r"zq(\d+)x(\d+)x(\d+)x(\d+)q")


class Mark(NamedTuple):
    person: int
    # Which of the person's memories it was sent to.
    scope: int
    serial: int
    # The person's texts with a lower serial had been erased by the time this one was sent.
    floor: int

    def __str__(self):
        return "zq{}x{}x{}x{}q".format(*self)

    def forbids(self, other):
        return other[:2] != self[:2] or other.serial < self.floor


def marks_in(text):
    return [Mark(*map(int, found)) for found in _MARK.findall(text)]


class Person:
    def __init__(self, number):
        self.number = number
        self.floor = 0
        self._next_serial = 0
        # Sent, but perhaps still on the way: an erasure may come first, and then rightly miss them.
        self._on_the_way = set()
        self._erasures_begun = self._erasures_ended = 0
        self._lock = threading.Lock()

    @contextmanager
    def speaking(self, scope):
        """Gives a new mark, and a function that says whether an erasure has overlapped the call."""
        with self._lock:
            mark = Mark(self.number, scope, self._next_serial, self.floor)
            self._next_serial += 1
            self._on_the_way.add(mark.serial)
            ended = self._erasures_ended
        yield mark, lambda: self._erasures_begun > ended
        self.arrived(mark)

    def arrived(self, mark):
        """From the moment the model has seen a text, any erasure has to cover it."""
        with self._lock:
            self._on_the_way.discard(mark.serial)

    @contextmanager
    def being_erased(self):
        with self._lock:
            covered = min(self._on_the_way, default=self._next_serial)
            self._erasures_begun += 1
        yield
        with self._lock:
            self.floor = max(self.floor, covered)
            self._erasures_ended += 1
