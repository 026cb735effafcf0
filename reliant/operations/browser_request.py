"""A request that is parsed whole on arrival. Django would fail later, wherever a part is used."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from wsgiref.types import WSGIEnvironment

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.core.handlers.wsgi import WSGIRequest

from reliant.projects.errors import Refusal


class Unreadable(Refusal):
    """Its text names the part that is at fault, and quotes nothing of it."""


@contextmanager
def _reading(part: str) -> Iterator[None]:
    try:
        yield
    except RequestDataTooBig:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        raise Unreadable(f"The {part} is over the limit of {limit:,} bytes.") from None
    except TooManyFieldsSent:
        limit = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        raise Unreadable(f"The {part} is over the limit of {limit:,} fields.") from None
    # The parsers raise whatever they happen to meet, from TypeError to OSError.
    except Exception:
        raise Unreadable(f"The {part} is malformed.") from None


class BrowserRequest(WSGIRequest):
    def __init__(self, environ: WSGIEnvironment) -> None:
        with _reading("Content-Type header"):
            super().__init__(environ)
        if self.encoding and codecs.lookup(self.encoding).name != "utf-8":
            raise Unreadable("The Content-Type header names another charset than UTF-8.")
        with _reading("query"):
            _ = self.GET
        with _reading("body"):
            # The body first, since Django's limit on a form leaves out its files.
            _ = self.body, self.POST
        # No session has NUL in its key, and PostgreSQL refuses even to look.
        self.COOKIES = {name: value for name, value in self.COOKIES.items() if "\0" not in value}
