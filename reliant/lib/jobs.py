"""Background work.

A job's arguments are ids, never content. A killed worker drops its job, so the row that the job is
about records what is still owed, and a sweep enqueues it again. Each app keeps both in `tasks.py`.
"""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from functools import partial, wraps
from itertools import islice

from django.db import close_old_connections, transaction
from huey import Huey, PostgresHuey, SqliteHuey

from reliant.lib import sql, storage

SWEEP_SECONDS = 10
JOBS_PER_PROJECT = 4

Ids = tuple[int | str, ...]

logger = logging.getLogger(__name__)


def _queue(name: str) -> Huey:
    if sql.POSTGRESQL:
        return PostgresHuey(
            name, connection=sql.connect, blocking=False, create_tables=False, results=False
        )
    # No WAL, whose automatic checkpoints are unsafe: see reliant.lib.sqlite.wal.
    return SqliteHuey(
        name,
        filename=str(storage.jobs_file()),
        journal_mode="truncate",
        fsync=False,
        create_tables=False,
        results=False,
    )


# Separate queues, so that slow learning holds up nothing else.
learning = _queue("learning")
webhooks = _queue("webhooks")
embedding = _queue("embedding")
housekeeping = _queue("housekeeping")

# Each sweep adds one to housekeeping.
THREADS = {learning: 32, webhooks: 4, embedding: 1, housekeeping: 1}


def _managed(function: Callable[..., object]) -> Callable[..., None]:
    @wraps(function)
    def run(*ids: int | str) -> None:
        try:
            function(*ids)
        except Exception:
            # Logged here, without its text; the sweep brings the work back.
            logger.exception("job failed", extra={"fields": {"job": function.__name__}})
        finally:
            close_old_connections()

    return run


class Job:
    def __init__(self, queue: Huey, function: Callable[..., object]) -> None:
        self.run = function
        self._task = queue.task()(_managed(function))

    def enqueue(self, *ids: int | str, delay: float = 0) -> None:
        """Queue the job once the current transaction commits."""
        transaction.on_commit(partial(self._enqueue, ids, delay))

    def _enqueue(self, ids: Ids, delay: float) -> None:
        try:
            self._task.schedule(ids, delay=delay) if delay else self._task(*ids)
        except Exception:
            # The caller's change is committed, and its row tells the sweep what is owed.
            logger.exception("job left to the sweep", extra={"fields": {"job": self.run.__name__}})


def job(queue: Huey) -> Callable[[Callable[..., object]], Job]:
    return partial(Job, queue)


class _ProjectJob(Job):
    def __init__(
        self, queue: Huey, project_of: Callable[..., Hashable], function: Callable[..., object]
    ) -> None:
        self._threads = THREADS[queue]
        self._lock = threading.Lock()
        self._running: Counter[Hashable] = Counter()
        # Each project's jobs in order of arrival, once each however often a sweep repeats them.
        self._waiting: defaultdict[Hashable, dict[Ids, None]] = defaultdict(dict)

        @wraps(function)
        def in_turn(*ids: int | str) -> None:
            if self._start(project := project_of(*ids), ids):
                try:
                    function(*ids)
                finally:
                    self._finish(project)

        super().__init__(queue, in_turn)

    def _start(self, project: Hashable, ids: Ids) -> bool:
        with self._lock:
            # Half the threads are kept for projects that have nothing running.
            share = JOBS_PER_PROJECT if self._running.total() < self._threads / 2 else 1
            if self._running[project] >= share:
                self._waiting[project][ids] = None
                return False
            self._waiting[project].pop(ids, None)
            self._running[project] += 1
            return True

    def _finish(self, project: Hashable) -> None:
        with self._lock:
            self._running[project] -= 1
            waiting = self._waiting[project]
            following = list(islice(waiting, JOBS_PER_PROJECT - self._running[project]))
            for ids in following:
                del waiting[ids]
        for ids in following:
            self.enqueue(*ids)


def project_job(
    queue: Huey, project_of: Callable[..., Hashable]
) -> Callable[[Callable[..., object]], Job]:
    """A job that can wait long, as for a model. One project's jobs take only a few of the threads.

    `project_of` is given the job's ids.
    """
    return partial(_ProjectJob, queue, project_of)


SWEEPS: list[Callable[[], object]] = []


def sweep(function: Callable[[], object]) -> Callable[[], object]:
    """Run a function every few seconds on every worker. It must be cheap when nothing is owed.

    It holds one thread at most, so a sweep that is stuck delays no other.
    """
    running = threading.Lock()

    @wraps(function)
    def unless_running() -> None:
        if running.acquire(blocking=False):
            try:
                function()
            finally:
                running.release()

    SWEEPS.append(function)
    THREADS[housekeeping] += 1
    housekeeping.periodic_task(lambda now: True, expires=SWEEP_SECONDS)(_managed(unless_running))
    return function
