"""What every request passes through before Django: its id, what it holds, and one log line."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings

from reliant.lib import logs, sql
from reliant.lib.ids import random_hex
from reliant.operations.meters import Meters
from reliant.projects.uploads import Upload

logger = logging.getLogger("reliant.request")


class _Stream:
    def __init__(self, body: Iterable[bytes], held: ExitStack) -> None:
        if hasattr(body, "close"):
            held.callback(body.close)
        self._body, self.close = body, held.close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)


def _sent_before_the_end(body: Iterable[bytes]) -> Iterator[bytes]:
    yield from body
    # What granian has not yet written is lost when it drops the connection.
    time.sleep(0.1)


class Gateway:
    def __init__(self, application: WSGIApplication) -> None:
        self._application = application
        self._meters = Meters() if settings.PROMETHEUS_TOKEN else None

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started = time.monotonic()
        request_id = random_hex()
        logs.request_id.set(request_id)
        sql.project.set(None)
        upload = environ["reliant.upload"] = Upload(environ)
        held = environ["reliant.until_closed"] = ExitStack()
        # The two refer to each other, which would keep the body in memory until a collection.
        held.callback(environ.pop, "reliant.upload")
        cut_short = False

        def start(status: str, headers: list[tuple[str, str]], *exc_info: Any) -> Any:
            nonlocal cut_short
            headers.append(("X-Request-Id", request_id))
            # The route's pattern, never the path: that can hold a participant's tag.
            method, route = environ["REQUEST_METHOD"], environ.get("reliant.route")
            code, seconds = int(status[:3]), time.monotonic() - started
            ms = round(seconds * 1000, 1)
            fields = {"method": method, "route": route, "status": code, "ms": ms}
            logger.info("request", extra={"fields": fields})
            if self._meters:
                self._meters.count_request(method, route, code, seconds)
            if upload.unread:
                # Granian drops the connection, and a client's next request on it would fail.
                headers.append(("Connection", "close"))
            if cut_short := code == 408:
                # Granian keeps a connection open while its body is being read, unless a streamed
                # reply ends short of its length. So the reply promises more than it has.
                headers.append(("Content-Length", "1024"))
            return start_response(status, headers, *exc_info)

        try:
            body = self._application(environ, start)
        except BaseException:
            held.close()
            raise
        if cut_short:
            body = _sent_before_the_end(body)
        if not isinstance(body, list):
            return _Stream(body, held)
        held.close()
        return body
