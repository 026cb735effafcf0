"""Every text that a caller sends carries a mark that says whose it is, and when it was sent.

So any prompt, result or row can be judged alone.
"""

import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

_MARK = re.compile(r"zq(\d+)x(\d+)x(\d+)x(\d+)q")

# The scope of a call that is to read and store nothing.
NOWHERE = 0


class Mark(NamedTuple):
    person: int
    # Which of the person's memories it was sent to. All that share the profile are one.
    scope: int
    serial: int
    # The person's texts with a lower serial had been erased by the time this one was sent.
    floor: int

    def __str__(self):
        return "zq{}x{}x{}x{}q".format(*self)

    def objection_to(self, other):
        """Why this call may not be shown that text, if it may not."""
        if other[:2] != self[:2] or (self.scope == NOWHERE and other.serial != self.serial):
            return "leaked"
        return "served after erasure" if other.serial < self.floor else None


def marks_in(text):
    return [Mark(*map(int, found)) for found in _MARK.findall(text)]


@dataclass
class Period:
    """From the end of one erasure or change of consent to the end of the person's next."""

    # False once that one has begun, after which any call may rightly be cut short.
    quiet: bool = True
    # The door of each text that was acknowledged as stored.
    acknowledged: dict = field(default_factory=dict)
    # A key that is bound to the person.
    key: str = ""


class Person:
    def __init__(self, number, project, name):
        self.number, self.project, self.name = number, project, name
        self.floor = 0
        self.period = Period()
        self.opted_out = False
        # Held while their consent is being changed.
        self.choosing = threading.Lock()
        self._next_serial = self._changes = self._calls_to_nowhere = 0
        # How often each text is still to arrive: an erasure may come first, and rightly miss it.
        self._on_the_way = {}
        self._lock = threading.Condition()

    @contextmanager
    def speaking(self, scope, sends=1):
        """Gives a new mark, for a text that the model will get `sends` times, and the period."""
        with self._lock:
            scope = NOWHERE if self.opted_out else scope
            self._calls_to_nowhere += scope == NOWHERE
            mark, period = Mark(self.number, scope, self._next_serial, self.floor), self.period
            self._next_serial += 1
            self._on_the_way[mark.serial] = sends
        try:
            yield mark, period
        finally:
            with self._lock:
                self.arrived(mark, sends)
                self._calls_to_nowhere -= scope == NOWHERE
                self._lock.notify_all()

    def arrived(self, mark, times=1):
        """From the moment the model has last seen a text, any erasure has to cover it."""
        with self._lock:
            if (left := self._on_the_way.pop(mark.serial, 0) - times) > 0:
                self._on_the_way[mark.serial] = left

    @contextmanager
    def being_erased(self):
        with self._changing():
            with self._lock:
                covered = min(self._on_the_way, default=self._next_serial)
            yield
            with self._lock:
                self.floor = max(self.floor, covered)

    @contextmanager
    def changing_consent(self):
        """Gives whether memory is to be on. A call counts as opted out only if it surely is."""
        with self._changing():
            with self._lock:
                memory, self.opted_out = self.opted_out, False
                self._lock.wait_for(lambda: not (memory and self._calls_to_nowhere))
            yield memory
            self.opted_out = not memory

    @contextmanager
    def _changing(self):
        with self._lock:
            self._changes += 1
            self.period.quiet = False
        yield
        with self._lock:
            self._changes -= 1
            if not self._changes:
                self.period = Period()
