"""Reads a request's body once it is known who sent it, within limits of time, size and number.

Granian's read has no timeout, so it runs on another thread, and ends when the connection does.
"""

import io
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import Empty, SimpleQueue
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.http import HttpRequest

from reliant.lib import sql
from reliant.projects import limits
from reliant.projects.errors import Invalid, Refusal

MAX_WITHOUT_KEY = 64
CHUNK_BYTES = 64 * 1024

_WITH_BODY = ("POST", "PUT", "PATCH")

_readers = ThreadPoolExecutor(limits.max_requests() + MAX_WITHOUT_KEY, "upload")
_lock = threading.Lock()
# Where each waits for its body, oldest first.
_without_key: list[SimpleQueue[Exception | None]] = []


def max_body_bytes(path: str) -> int:
    """The relay's requests carry photos and files."""
    relayed = path.startswith("/v1/")
    return int(settings.RELAY_MAX_BODY_BYTES if relayed else settings.DATA_UPLOAD_MAX_MEMORY_SIZE)


def _too_slow() -> Refusal:
    """The gateway drops the connection after any 408."""
    return Refusal("The body arrived too slowly.", error="Request Timeout", status=408)


class Upload:
    """Django sees an empty body until `receive` has been called."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        self._environ, self._source, self._body = environ, environ["wsgi.input"], io.BytesIO()
        self._outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        # Enough to show that a body is too large.
        self._most = max_body_bytes(environ["PATH_INFO"]) + 1
        announced = environ.get("CONTENT_LENGTH") or ""
        self._announced = min(int(announced), self._most) if announced.isdecimal() else None
        if self._announced is None and environ["REQUEST_METHOD"] in _WITH_BODY:
            # Django reads no more than this says, and a chunked body does not say.
            environ["CONTENT_LENGTH"] = str(self._most)
            self.expected = True
        else:
            self.expected = bool(self._announced)
        # Whether any of the body may still be on the connection.
        self.unread = self.expected
        environ["wsgi.input"] = self._body

    def receive(self, on_size: Callable[[int], object] = lambda size: None) -> None:
        """`on_size` is told how large the body is as soon as that is known, and may refuse it."""
        if not self.expected:
            return
        on_size(self._announced or 0)
        _readers.submit(self._read, on_size)
        try:
            error = self._outcomes.get(timeout=settings.UPLOAD_TIMEOUT_SECONDS)
        except Empty:
            error = _too_slow()
        if error:
            raise error
        self.unread = self._body.tell() == self._most
        self._environ["CONTENT_LENGTH"] = str(self._body.tell())
        self._body.seek(0)

    def receive_without_key(self) -> None:
        """Past the limit the slowest gives way, so stalled uploads cannot keep a login out."""
        with _lock:
            if len(_without_key) == MAX_WITHOUT_KEY:
                _without_key.pop(0).put(_too_slow())
            _without_key.append(self._outcomes)
        try:
            self.receive()
        finally:
            with _lock:
                if self._outcomes in _without_key:
                    _without_key.remove(self._outcomes)

    def _read(self, on_size: Callable[[int], object]) -> None:
        body, wanted = self._body, self._announced or self._most
        try:
            while (left := wanted - body.tell()) and (
                chunk := self._source.read(min(left, CHUNK_BYTES))
            ):
                body.write(chunk)
                on_size(body.tell())
            # Granian reports a lost connection as the end of the body.
            if self._announced and left:
                raise Invalid("body", "It is shorter than Content-Length says.")
        except Exception as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)


def until_closed(environ: WSGIEnvironment) -> ExitStack:
    """What is entered here lasts until the response has been sent, however long it streams."""
    stack: ExitStack = environ["reliant.until_closed"]
    return stack


def admit(request: HttpRequest, project_id: int, route: type) -> None:
    """Count an authenticated request against its project's share, and read its body."""
    places = until_closed(request.META).enter_context(limits.api_request(project_id, route))
    sql.project.set(project_id)
    request.META["reliant.upload"].receive(lambda size: places.grow(size, or_refuse=True))
