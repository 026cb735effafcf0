"""Django's two ways in: with the middleware for a browser, and without it for the API."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import cast
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import ResolverMatch, get_resolver

from reliant.lib import sql
from reliant.operations.browser_request import BrowserRequest
from reliant.projects import limits
from reliant.projects.errors import Refusal
from reliant.projects.uploads import until_closed

BROWSER_PATHS = ("/admin", "/static/", "/docs")


class BrowserHandler(WSGIHandler):
    request_class = BrowserRequest

    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        match = super().resolve_request(request)
        request.META["reliant.route"] = match.route
        return match


# Routes with no parameters only, so that this stays small and holds nobody's id.
_plain_routes: dict[str, ResolverMatch] = {}


@convert_exception_to_response
def _call_view(request: HttpRequest) -> HttpResponseBase:
    match = _plain_routes.get(request.path_info) or get_resolver().resolve(request.path_info)
    if not match.kwargs:
        _plain_routes[request.path_info] = match
    request.META["reliant.route"] = match.route
    response: HttpResponseBase = match.func(request, **match.kwargs)
    return response


def _api(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    """Sessions, CSRF and the rest protect nothing where keys authenticate."""
    # Bodies are always JSON. Django would raise on an odd type, or read queries in its charset.
    environ.pop("CONTENT_TYPE", None)
    response = cast(HttpResponseBase, _call_view(WSGIRequest(environ)))
    start_response(f"{response.status_code} {response.reason_phrase}", list(response.items()))
    if not isinstance(response, HttpResponse):
        # The server closes a stream when it ends, and Django then releases the connection.
        return response
    sql.release_connection()
    # Granian streams anything but a list, chunk by chunk, at several times the cost.
    return [response.content]


_browser = BrowserHandler()


def _pages(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    try:
        if (upload := environ["reliant.upload"]).expected:
            upload.receive_without_key()
            places = limits.form(login=environ["PATH_INFO"].startswith("/admin/login"))
            until_closed(environ).enter_context(places).grow(int(environ["CONTENT_LENGTH"]))
        return _browser(environ, start_response)
    except Refusal as refusal:
        headers = [("Content-Type", "text/plain; charset=utf-8")]
        if refusal.retry_after:
            headers.append(("Retry-After", str(refusal.retry_after)))
        start_response(f"{refusal.status} {HTTPStatus(refusal.status).phrase}", headers)
        return [f"{refusal.message} Nothing was changed.\n".encode()]


def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    handler = _pages if environ["PATH_INFO"].startswith(BROWSER_PATHS) else _api
    return handler(environ, start_response)
