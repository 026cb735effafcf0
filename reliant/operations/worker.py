"""Runs the background queues on threads of the current process."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django.utils.module_loading import autodiscover_modules
from huey.consumer import Consumer, Scheduler

from reliant.lib import jobs
from reliant.llm import embedding
from reliant.llm.downloads import DownloadFailed

DOWNLOAD_AGAIN_SECONDS = 600

logger = logging.getLogger(__name__)


class _Scheduler(Scheduler):  # type: ignore[misc]
    periodic_task_seconds = jobs.SWEEP_SECONDS


class _Consumer(Consumer):  # type: ignore[misc]
    scheduler_class = _Scheduler


def _fetch_embedding_model(stopped: threading.Event) -> None:
    while not stopped.is_set():
        try:
            embedding.download(quietly=True)
        except DownloadFailed as error:
            logger.warning("recall goes by words alone", extra={"fields": {"cause": str(error)}})
            stopped.wait(DOWNLOAD_AGAIN_SECONDS)
        else:
            return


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
    stopped = threading.Event()
    threading.Thread(target=_fetch_embedding_model, args=[stopped], daemon=True).start()
    try:
        yield
    finally:
        stopped.set()
        for consumer in consumers:
            consumer.stop_flag.set()
        for consumer in consumers:
            consumer.stop(graceful=True)
