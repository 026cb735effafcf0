"""Keeps a server process's threads together on one core, on Linux.

The GIL lets one thread run Python at a time, and left alone the kernel wakes each on another core,
where the interpreter's memory is not cached. That was nearly a third of the CPU of a call. The
process moves whenever its core is much busier with other work than another is.
"""

import os
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CHECK_SECONDS = 1
# How much more of a core must be free elsewhere for a move to be worth its cold caches.
WORTH_MOVING = 0.25


def better_core(current: int | None, free: Mapping[int, float]) -> int:
    """`free` is the share of each core that other processes left unused."""
    most = max(free.values())
    if current is not None and free[current] > most - WORTH_MOVING:
        return current
    # At random among the good ones, or workers that start together would all choose alike.
    return random.choice([core for core in free if free[core] > most - WORTH_MOVING / 2])


def _idle_seconds() -> dict[int, float]:
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines()[1:])
    tick = os.sysconf("SC_CLK_TCK")
    return {
        int(row[0][3:]): (int(row[4]) + int(row[5])) / tick for row in rows if row[0][:3] == "cpu"
    }


def _confine(cores: set[int]) -> None:
    # A thread that starts later takes the core of the thread that starts it.
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def stay_on_one_core() -> None:
    """Runs for as long as the process does."""
    allowed = os.sched_getaffinity(0)
    core = None
    while len(allowed) > 1:
        idle, used, started = _idle_seconds(), time.process_time(), time.monotonic()
        time.sleep(CHECK_SECONDS * random.uniform(0.5, 1.5))
        idle_now, seconds = _idle_seconds(), time.monotonic() - started
        # Some sandboxes report no time at all. With nothing to go by, the kernel knows best.
        if not any(idle_now.values()) or not allowed <= idle.keys() & idle_now.keys():
            break
        free = {each: (idle_now[each] - idle[each]) / seconds for each in allowed}
        if core is not None:
            free[core] += (time.process_time() - used) / seconds
        if (chosen := better_core(core, free)) != core:
            core = chosen
            try:
                _confine({core})
            except OSError:
                # The core has been taken from this container.
                break
    _confine(allowed)
