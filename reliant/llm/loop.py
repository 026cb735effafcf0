"""The process's one event loop, on which every provider call waits."""

import asyncio
import math
import os
import threading
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import aclosing
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

QUIET_SECONDS = 0.25
# How far a stream may run ahead of its reader, and how often it looks whether there is room again.
MAX_QUEUED = 16
FULL_QUEUE_SECONDS = 0.01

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


def _start(
    coroutine: Coroutine[Any, Any, T], on_end: Callable[[asyncio.Task[T]], object]
) -> asyncio.Task[T]:
    task = asyncio.create_task(coroutine)
    _running.add(task)
    task.add_done_callback(_running.discard)
    task.add_done_callback(on_end)
    return task


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine on the loop, and block this thread until it ends."""
    finished: SimpleQueue[asyncio.Task[T]] = SimpleQueue()
    _loop().call_soon_threadsafe(_start, coroutine, finished.put)
    return finished.get().result()


class Stream(Iterator[T | None]):
    """An async generator that runs on the loop, read from another thread.

    It gives None after each quarter second of silence, so that a view can notice that its client
    has gone. At the deadline, or after `max_silence` seconds with no item, it raises `timeout`.
    Closing it cancels the generator.
    """

    def __init__(
        self,
        source: AsyncGenerator[T],
        deadline: float,
        timeout: Exception,
        max_silence: float = math.inf,
    ) -> None:
        # The items, and last of all the task that made them.
        self._queue: SimpleQueue[T | asyncio.Task[None]] = SimpleQueue()
        self._ended = False
        self._timeout, self._max_silence, self._silence = timeout, max_silence, 0.0

        def start() -> None:
            self._task = _start(self._fill(source, deadline, timeout), self._queue.put)

        _loop().call_soon_threadsafe(start)

    async def _fill(self, source: AsyncGenerator[T], deadline: float, timeout: Exception) -> None:
        try:
            async with asyncio.timeout(deadline - time.monotonic()), aclosing(source):
                async for item in source:
                    self._queue.put(item)
                    # Being woken by the reader instead would cost a system call for every item.
                    while self._queue.qsize() >= MAX_QUEUED:
                        await asyncio.sleep(FULL_QUEUE_SECONDS)
        except TimeoutError:
            raise timeout from None

    def __next__(self) -> T | None:
        if self._ended:
            raise StopIteration
        try:
            item = self._queue.get(timeout=QUIET_SECONDS)
        except Empty:
            self._silence += QUIET_SECONDS
            if self._silence < self._max_silence:
                return None
            self.close()
            raise self._timeout from None
        self._silence = 0.0
        if isinstance(item, asyncio.Task):
            self._ended = True
            item.result()
            raise StopIteration
        return item

    def close(self) -> None:
        if not self._ended:
            self._ended = True
            # The loop runs its callbacks in order, so the task exists by then.
            _loop().call_soon_threadsafe(lambda: self._task.cancel())
