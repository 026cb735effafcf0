"""Background work.

A job's arguments are ids, never content. A killed worker drops its job, so the row that the job is
about records what is still owed, and a sweep enqueues it again. Each app keeps both in `tasks.py`.
"""

import logging
from collections.abc import Callable
from functools import partial, wraps

from django.conf import settings
from django.db import close_old_connections, transaction
from huey import Huey, PostgresHuey, SqliteHuey

from reliant.lib import sql

SWEEP_SECONDS = 10

logger = logging.getLogger(__name__)


def _queue(name: str) -> Huey:
    if sql.POSTGRESQL:
        return PostgresHuey(
            name, connection=sql.connect, blocking=False, create_tables=False, results=False
        )
    filename = str(settings.DATA_DIR / "jobs.sqlite3")
    return SqliteHuey(name, filename=filename, fsync=False, create_tables=False, results=False)


# Separate queues, so that slow learning holds up nothing else.
learning = _queue("learning")
webhooks = _queue("webhooks")
housekeeping = _queue("housekeeping")

THREADS = {learning: 4, webhooks: 4, housekeeping: 2}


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

    def _enqueue(self, ids: tuple[int | str, ...], delay: float) -> None:
        try:
            self._task.schedule(ids, delay=delay) if delay else self._task(*ids)
        except Exception:
            # The caller's change is committed, and its row tells the sweep what is owed.
            logger.exception("job left to the sweep", extra={"fields": {"job": self.run.__name__}})


def job(queue: Huey) -> Callable[[Callable[..., object]], Job]:
    return partial(Job, queue)


SWEEPS: list[Callable[[], object]] = []


def sweep(function: Callable[[], object]) -> Callable[[], object]:
    """Run a function every few seconds on every worker. It must be cheap when nothing is owed."""
    SWEEPS.append(function)
    housekeeping.periodic_task(lambda now: True, expires=SWEEP_SECONDS)(_managed(function))
    return function
