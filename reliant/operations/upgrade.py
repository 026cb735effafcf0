"""Logs how far an upgrade of the database has come."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import connection
from django.db.migrations import Migration

REPORT_SECONDS = 5

logger = logging.getLogger(__name__)


class Progress:
    def __init__(self, migrations: int) -> None:
        self._began = time.monotonic()
        self._fields: dict[str, Any] = {"migration": None, "number": 0, "of": migrations}
        self._statements = 0

    def begin(self, migration: Migration) -> None:
        self._fields |= {"migration": str(migration), "number": self._fields["number"] + 1}
        self._report()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """From a thread, since one statement on a large table can take minutes."""
        done = threading.Event()

        def keep_reporting() -> None:
            while not done.wait(REPORT_SECONDS):
                self._report()

        threading.Thread(target=keep_reporting, daemon=True).start()
        try:
            with connection.execute_wrapper(self._count):
                yield
        finally:
            done.set()
        logger.info("upgraded the database", extra={"fields": {"seconds": self._seconds()}})

    def _count(self, execute: Callable[..., Any], *statement: Any) -> Any:
        self._statements += 1
        return execute(*statement)

    def _seconds(self) -> int:
        return round(time.monotonic() - self._began)

    def _report(self) -> None:
        fields = self._fields | {"statements": self._statements, "seconds": self._seconds()}
        logger.info("upgrading the database", extra={"fields": fields})
