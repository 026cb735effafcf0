"""Logs as JSON lines. They never hold prompts, outputs, keys or end-user ids."""

import logging
import sys
import threading
import time
import traceback
from contextlib import suppress
from contextvars import ContextVar

from reliant.lib import jsontext, storage

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Writes the message, plus whatever was passed as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        line = {
            "time": f"{second}.{int(record.msecs):03}Z",
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's text can quote the row or the reply that caused it, so it is left out.
            line["exception"] = f"{type(error).__module__}.{type(error).__qualname__}"
            if cause := storage.explain(error):
                line["cause"] = cause
            line["stack"] = [
                f"{frame.filename}:{frame.lineno} in {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
        return jsontext.dumps(line)


class BatchingHandler(logging.Handler):
    """Writes to stderr ten times a second, and at once for a warning.

    A write for each request would have the threads queue for the handler's lock.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._writer = threading.Thread()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._lines.append(f"{self.format(record)}\n")
        except Exception:
            self.handleError(record)
        if record.levelno >= logging.WARNING:
            self.flush()
        elif not self._writer.is_alive():
            self._writer = threading.Thread(target=self._keep_writing, name="log", daemon=True)
            self._writer.start()

    def flush(self) -> None:
        self.acquire()
        lines, self._lines = self._lines, []
        self.release()
        # A full disk or a closed stream leaves nowhere to report to, and must not fail a request.
        with suppress(OSError, ValueError):
            if lines:
                sys.stderr.write("".join(lines))
                sys.stderr.flush()

    def _keep_writing(self) -> None:
        while True:
            time.sleep(0.1)
            self.flush()
