"""The process's one event loop, on which every provider call waits."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from queue import SimpleQueue
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

# By process id, because a forked worker inherits the loop but not the thread that runs it.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()
# The loop itself holds tasks only weakly.
_running: set[asyncio.Task[Any]] = set()


def _loop() -> asyncio.AbstractEventLoop:
    process = os.getpid()
    if process not in _loops:
        with _starting:
            if process not in _loops:
                loop = uvloop.new_event_loop()
                threading.Thread(target=loop.run_forever, name="providers", daemon=True).start()
                _loops[process] = loop
    return _loops[process]


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop, and block this thread until it ends."""
    loop = _loop()
    finished: SimpleQueue[asyncio.Task[T]] = SimpleQueue()

    def start() -> None:
        task = loop.create_task(coroutine)
        _running.add(task)
        task.add_done_callback(_running.discard)
        task.add_done_callback(finished.put)

    loop.call_soon_threadsafe(start)
    return finished.get().result()
