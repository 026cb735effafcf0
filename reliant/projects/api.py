"""The base of every API view: JSON in and out, keys, and one error shape."""

import logging
from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reliant.lib import jsontext, sql
from reliant.projects import keys
from reliant.projects.errors import Invalid, NotFound, Refusal

logger = logging.getLogger(__name__)


class StrictJSONParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        body = stream.read(limit + 1)
        if len(body) > limit:
            message = f"body: The limit is {limit:,} bytes."
            raise Refusal(message, error="Payload Too Large", status=413)
        try:
            return jsontext.loads(body.decode("utf-8-sig"))
        except (UnicodeDecodeError, jsontext.InvalidJSON) as error:
            raise Invalid("body", f"Not valid JSON: {error}.") from None


class JSONRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(
        self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None
    ) -> bytes:
        return b"" if data is None else jsontext.dumps(data).encode()


_RENDERER = JSONRenderer()


class AlwaysJSON(BaseContentNegotiation):
    """Clients send all sorts of Content-Type and Accept headers with their JSON."""

    def select_parser(self, request: Request, parsers: Any) -> Any:
        return parsers[0]

    def select_renderer(self, request: Request, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


class KeyAuthentication(BaseAuthentication):
    header = "X-Reliant-Key"

    def authenticate(self, request: Request) -> tuple[None, keys.Caller]:
        secret = request._request.META.get(f"HTTP_{self.header.upper().replace('-', '_')}")
        if not secret:
            message = f"Send your key in the {self.header} header."
            raise Refusal(message, error="Authentication required", status=401)
        caller = keys.find_caller(secret)
        if caller is None:
            raise Refusal("The key is unknown or revoked.", error="Invalid API key", status=401)
        return None, caller


def as_refusal(error: Exception) -> Refusal:
    """What to tell the caller about any exception. No stack trace leaves the server."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, exceptions.APIException):
        label = error.default_code.replace("_", " ").capitalize()
        return Refusal(str(error.detail), error=label, status=error.status_code)
    if isinstance(error, TooManyFieldsSent):
        limit = settings.DATA_UPLOAD_MAX_NUMBER_FIELDS
        return Invalid("query", f"The limit is {limit:,} parameters.")
    logger.error("request failed", exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        sql.drop_broken_connections()
        message = "The database is unreachable or cannot be written to. Try again shortly."
        return Refusal(message, error="Service Unavailable", status=503, retry_after=1)
    message = "Something went wrong. The server's log has it under this reply's X-Request-Id."
    return Refusal(message, error="Internal Server Error", status=500)


class PublicView(APIView):
    parser_classes = [StrictJSONParser]
    renderer_classes = [JSONRenderer]
    content_negotiation_class = AlwaysJSON
    permission_classes = []
    metadata_class = None

    # Allow is worked out only for a 405.
    @property
    def default_response_headers(self) -> dict[str, str]:
        return {}

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        response = super().dispatch(request, *args, **kwargs)
        # DRF's reference cycles would keep every body in memory until a full collection.
        del self.request.parser_context, self.request, self.response
        if isinstance(response, Response):
            del response.render().renderer_context
        return response

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """DRF's own, less the format suffixes, versions and throttles that this API lacks."""
        request.accepted_renderer, request.accepted_media_type = _RENDERER, _RENDERER.media_type
        self.perform_authentication(request)
        self.check_permissions(request)

    def http_method_not_allowed(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        self.headers["Allow"] = ", ".join(self.allowed_methods)
        return super().http_method_not_allowed(request, *args, **kwargs)

    def error_body(self, refusal: Refusal) -> Mapping[str, Any]:
        return {"error": refusal.error, "message": refusal.message}

    def handle_exception(self, exc: Exception) -> Response:
        refusal = as_refusal(exc)
        headers = {"Retry-After": str(refusal.retry_after)} if refusal.retry_after else None
        return Response(self.error_body(refusal), status=refusal.status, headers=headers)


class ProjectView(PublicView):
    """A route for one project's key. It needs `can_manage`, except for the methods in `any_key`."""

    authentication_classes = [KeyAuthentication]
    any_key: tuple[str, ...] = ()

    caller: keys.Caller

    @property
    def project_id(self) -> int:
        return self.caller.project_id

    def perform_authentication(self, request: Request) -> None:
        # Directly, because DRF's lazy `request.user` works by raising and catching exceptions.
        authenticators: Any = request.authenticators
        _, self.caller = authenticators[0].authenticate(request)

    def check_permissions(self, request: Request) -> None:
        if self.caller.rate_limit:
            keys.count_against_rate_limit(self.caller)
        if not self.caller.can_manage and request.method not in self.any_key:
            message = (
                "This route needs a key with can_manage; this key can only execute and converse."
            )
            raise Refusal(message, error="Forbidden", status=403)
        # Nothing stored has NUL in its id, and PostgreSQL refuses even to look.
        if self.kwargs and any("\0" in str(part) for part in self.kwargs.values()):
            raise NotFound("Resource")
