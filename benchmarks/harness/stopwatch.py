"""Times work inside Reliant's own process, with the database's CPU counted in."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from reliant.lib import sql

T = TypeVar("T")


def _backend_seconds() -> dict[int, float]:
    """The CPU time of each PostgreSQL process that serves this database, to the nanosecond."""
    if not sql.POSTGRESQL:
        return {}
    ours = "datname = current_database() AND backend_type = 'client backend'"
    return {
        pid: int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
        for (pid,) in sql.fetch(f"SELECT pid FROM pg_stat_activity WHERE {ours}", {})
    }


class Stopwatch:
    def __init__(self) -> None:
        self.samples: dict[str, list[tuple[float, float]]] = {}

    def timed(self, label: str, work: Callable[[], T]) -> T:
        backends, cpu, started = _backend_seconds(), time.process_time(), time.perf_counter()
        result = work()
        elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu
        cpu += sum(now - backends.get(pid, 0) for pid, now in _backend_seconds().items())
        self.samples.setdefault(label, []).append((1000 * cpu, 1000 * elapsed))
        return result

    def figures(self) -> dict[str, list[float]]:
        """The median CPU and elapsed milliseconds under each label."""
        return {
            label: [statistics.median(column) for column in zip(*samples, strict=True)]
            for label, samples in self.samples.items()
        }
