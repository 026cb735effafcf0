"""Runs the background queues on threads of the current process."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils.module_loading import autodiscover_modules
from huey.consumer import Consumer, Scheduler

from reliant.lib import jobs


class _Scheduler(Scheduler):  # type: ignore[misc]
    periodic_task_seconds = jobs.SWEEP_SECONDS


class _Consumer(Consumer):  # type: ignore[misc]
    scheduler_class = _Scheduler

    def _set_signal_handlers(self) -> None:
        """Signals belong to the command that runs the consumers."""


@contextmanager
def background_work() -> Iterator[None]:
    autodiscover_modules("tasks")
    consumers = [
        # Work that outlasts the shutdown is still owed, and the next worker sweeps it up.
        _Consumer(queue, workers=threads, max_delay=1, shutdown_timeout=5)
        for queue, threads in jobs.THREADS.items()
    ]
    for consumer in consumers:
        consumer.start()
    try:
        yield
    finally:
        for consumer in consumers:
            consumer.stop_flag.set()
        for consumer in consumers:
            consumer.stop(graceful=True)
