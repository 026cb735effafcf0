"""Logs as JSON lines. They never hold prompts, outputs, keys or end-user ids."""

import logging
import time
import traceback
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
