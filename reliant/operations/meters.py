"""What each process of a server measures about itself, in files that any of them can add up."""

import atexit
import os
import re
import shutil
import sys
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

from django.db import connections
from prometheus_client import CollectorRegistry, Gauge, Histogram, multiprocess, values

from reliant.lib import sql
from reliant.projects import limits

_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
_BUCKETS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_SECONDS_BETWEEN_SAMPLES = 1


def _share_a_folder() -> None:
    """The first process makes the folder, and those that it starts inherit it."""
    if _FOLDER not in os.environ:
        # In memory, because a write to a mapped file on a full disk kills the process.
        parent = "/dev/shm" if sys.platform == "linux" else None
        os.environ[_FOLDER] = tempfile.mkdtemp(prefix="reliant-meters-", dir=parent)
        atexit.register(shutil.rmtree, os.environ[_FOLDER])
    # The library looks for the folder when it is imported, which may have been earlier.
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, registry=None, multiprocess_mode="livesum")


def _route_label(pattern: str | None) -> str:
    if pattern is None:
        return "other"
    # Some routes are regular expressions, which read better with just their groups' names.
    return "/" + re.sub(r"\(\?P(<\w+>)[^)]*\)|\^|(?:/\?)?\$", r"\1", pattern)


class Meters:
    def __init__(self) -> None:
        _share_a_folder()
        durations = Histogram(
            "reliant_request_duration_seconds",
            "Time from a request's arrival to the start of its reply.",
            ("method", "route", "status"),
            buckets=_BUCKETS,
            registry=None,
        )
        self._durations = cache(
            lambda method, route, status: durations.labels(method, _route_label(route), status)
        )
        self._in_flight = _gauge("reliant_calls_in_flight", "Places that model calls hold.")
        if sql.POSTGRESQL:
            self._pool = _gauge("reliant_database_connections", "Pooled connections.", "state")
            self._waiting = _gauge("reliant_database_waiting", "Threads waiting for a connection.")
        threading.Thread(target=self._keep_sampling, name="meters", daemon=True).start()

    def count_request(self, method: str, route: str | None, status: int, seconds: float) -> None:
        # A caller can invent methods and paths, so neither becomes a label as it is.
        method = method if method in _METHODS else "other"
        self._durations(method, route, status).observe(seconds)

    def _keep_sampling(self) -> None:
        """Levels are sampled, so that keeping them costs a request nothing."""
        while True:
            self._in_flight.set(limits.calls_in_flight())
            if sql.POSTGRESQL:
                pool = connections["default"].pool.get_stats()  # type: ignore[attr-defined]
                self._pool.labels("idle").set(pool["pool_available"])
                self._pool.labels("busy").set(pool["pool_size"] - pool["pool_available"])
                self._pool.labels("limit").set(pool["pool_max"])
                self._waiting.set(pool["requests_waiting"])
            time.sleep(_SECONDS_BETWEEN_SAMPLES)


def of_all_processes() -> CollectorRegistry:
    """A dead process's requests stay counted; its levels are dropped."""
    for file in Path(os.environ[_FOLDER]).glob("gauge_livesum_*.db"):
        pid = int(file.stem.rpartition("_")[2])
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            file.unlink(missing_ok=True)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return registry
