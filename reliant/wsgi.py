import logging
import os
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import django
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import got_request_exception
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.urls import ResolverMatch, get_resolver

from reliant import llm

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reliant.settings")
django.setup(set_prefix=False)

from reliant.operations.gateway import Gateway  # noqa: E402 (it reads the settings)

BROWSER_PATHS = ("/admin", "/static/", "/docs")


class BrowserHandler(WSGIHandler):
    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        match = super().resolve_request(request)
        request.META["reliant.route"] = match.route
        return match


class ApiHandler(BrowserHandler):
    """Runs no middleware: sessions, CSRF and the rest protect nothing where keys authenticate."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


@receiver(got_request_exception)
def _log_failure(**kwargs: Any) -> None:
    logging.getLogger("reliant.request").exception("request failed")


_browser, _api = BrowserHandler(), ApiHandler()


def _dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    handler = _browser if environ["PATH_INFO"].startswith(BROWSER_PATHS) else _api
    if handler is _api:
        # Bodies are always JSON. Django would raise on an odd type, or read queries in its charset.
        environ.pop("CONTENT_TYPE", None)
    response = handler(environ, start_response)
    if not isinstance(response, HttpResponse):
        return response
    # Granian streams anything but a list, chunk by chunk, at several times the cost.
    response.close()
    return [response.content]


application = Gateway(_dispatch)

# Imports that would otherwise land on the first caller.
get_resolver().check()
llm.warm_up()
