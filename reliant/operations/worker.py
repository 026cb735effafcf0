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


@contextmanager
def background_work() -> Iterator[None]:
    autodiscover_modules("tasks")
    consumers = [
        # Work that outlasts the shutdown is still owed, and the next worker sweeps it up.
        _Consumer(queue, workers=threads, max_delay=1, shutdown_timeout=5)
        for queue, threads in jobs.THREADS.items()
    ]
    # Not `start()`, which would also take the signals from the command that runs this.
    for consumer in consumers:
        consumer.scheduler.start()
        for _, thread in consumer.worker_threads:
            thread.start()
    try:
        yield
    finally:
        for consumer in consumers:
            consumer.stop_flag.set()
        for consumer in consumers:
            consumer.stop(graceful=True)
