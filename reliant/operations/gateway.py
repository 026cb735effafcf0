"""What every request passes through before Django: its id, the limits, and one log line."""

import io
import json
import logging
import threading
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings

from reliant.lib import logs
from reliant.lib.ids import random_hex
from reliant.operations.meters import Meters

logger = logging.getLogger("reliant.request")

_WITH_BODY = ("POST", "PUT", "PATCH")
_BUSY = json.dumps(
    {"error": "Too Many Requests", "message": "The server is at its limit of calls in flight."}
).encode()


def _read_chunked_body(environ: WSGIEnvironment) -> None:
    """Django reads only as much as Content-Length announces, so it would see no body at all."""
    stream, body = environ["wsgi.input"], io.BytesIO()
    while body.tell() <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE and (chunk := stream.read(65536)):
        body.write(chunk)
    environ["CONTENT_LENGTH"] = str(body.tell())
    body.seek(0)
    environ["wsgi.input"] = body


class Gateway:
    def __init__(self, application: WSGIApplication) -> None:
        self._application = application
        self._lock = threading.Lock()
        self.in_flight = 0
        self._meters = Meters(lambda: self.in_flight) if settings.PROMETHEUS_TOKEN else None

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started = time.monotonic()
        request_id = random_hex()
        logs.request_id.set(request_id)

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            headers.append(("X-Request-Id", request_id))
            # The route's pattern, never the path: that can hold a participant's tag.
            method, route = environ["REQUEST_METHOD"], environ.get("reliant.route")
            code, seconds = int(status[:3]), time.monotonic() - started
            ms = round(seconds * 1000, 1)
            fields = {"method": method, "route": route, "status": code, "ms": ms}
            logger.info("request", extra={"fields": fields})
            if self._meters:
                self._meters.count_request(method, route, code, seconds)
            return start_response(status, headers, *exc_info)

        # Only a POST can wait for a model, so the rest is answered however busy the server is.
        if environ["REQUEST_METHOD"] != "POST":
            return self._answer(environ, start)
        with self._lock:
            admitted = self.in_flight < settings.MAX_CALLS_IN_FLIGHT
            self.in_flight += admitted
        if not admitted:
            headers = [("Content-Type", "application/json"), ("Retry-After", "1")]
            start("429 Too Many Requests", headers)
            return [_BUSY]
        try:
            return self._answer(environ, start)
        finally:
            with self._lock:
                self.in_flight -= 1

    def _answer(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if not environ.get("CONTENT_LENGTH") and environ["REQUEST_METHOD"] in _WITH_BODY:
            _read_chunked_body(environ)
        return self._application(environ, start)
