"""The base of every API view: JSON in and out, keys, and one error shape."""

import logging
from collections.abc import Callable, Mapping
from typing import IO, Any, NamedTuple

from django.conf import settings
from django.core.exceptions import TooManyFieldsSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, QueryDict
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from reliant.lib import jsontext, sql
from reliant.projects import keys, uploads
from reliant.projects.errors import Invalid, NotFound, Refusal
from reliant.projects.fields import Fields, Shape, validated
from reliant.projects.names import MAX_NAME_CHARS
from reliant.projects.permissions import Handler, Permission, needed_by, why_refused

logger = logging.getLogger(__name__)

# An empty object takes 3 bytes of a body, and 20 times that in memory. Real ones take far more.
BYTES_PER_CONTAINER = 10


class StrictJSONParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[Any], media_type: Any = None, parser_context: Any = None) -> Any:
        limit = uploads.max_body_bytes(parser_context["request"].path_info)
        body = stream.read(limit + 1)
        if len(body) > limit:
            message = f"body: The limit is {limit:,} bytes."
            raise Refusal(message, error="Payload Too Large", status=413)
        try:
            text = body.decode("utf-8-sig")
            most = settings.DATA_UPLOAD_MAX_MEMORY_SIZE // BYTES_PER_CONTAINER
            if jsontext.has_more_containers(text, most):
                raise Invalid("body", f"The limit is {most:,} objects and arrays.")
            return jsontext.loads(text)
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


def unknown_key() -> Refusal:
    return Refusal("The key is unknown or revoked.", error="Invalid API key", status=401)


class KeyAuthentication(BaseAuthentication):
    header = "X-Reliant-Key"

    def secret(self, request: Request | HttpRequest) -> str:
        return str(request.META.get(f"HTTP_{self.header.upper().replace('-', '_')}", ""))

    def authenticate(self, request: Request | HttpRequest) -> tuple[None, keys.Caller]:
        if not (secret := self.secret(request)):
            message = f"Send your key in the {self.header} header."
            raise Refusal(message, error="Authentication required", status=401)
        caller = keys.find_caller(secret)
        if caller is None:
            raise unknown_key()
        return None, caller


class BearerKey(KeyAuthentication):
    header = "Authorization (Bearer)"

    def secret(self, request: Request | HttpRequest) -> str:
        scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""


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


class Takes(NamedTuple):
    query: type[Shape] | None = None
    # A function, for a body that is not an object.
    body: type[Shape] | Callable[[Any], Any] | None = None
    # The label of a refused body, where it is not the usual one.
    error: str | None = None


_NOTHING = Takes()


def takes(**parts: Any) -> Callable[[Handler], Handler]:
    """Give a handler its checked `query` or `body`. A part that it does not take must be empty."""

    def mark(handler: Handler) -> Handler:
        vars(handler)["takes"] = Takes(**parts)
        return handler

    return mark


def _single_values(query: QueryDict, shape: type[Shape]) -> Fields:
    """As a plain dict, or DRF would take an empty filter for none, and list everyone's."""
    for name, values in query.lists():
        if len(set(values)) > 1:
            raise Invalid(name[:MAX_NAME_CHARS], "Give it once.")
    sent = query.dict()
    # These filter nothing, so an empty one can mean its default.
    empty = [name for name in ("page", "limit", "days") if sent.get(name) == ""]
    return validated(shape, {name: sent[name] for name in sent if name not in empty})


class PublicView(APIView):
    parser_classes = [StrictJSONParser]
    renderer_classes = [JSONRenderer]
    content_negotiation_class = AlwaysJSON
    permission_classes = []
    metadata_class = None

    def dispatch(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        """DRF's own ties the view, the request and the reply in reference cycles, which keep every
        body in memory until a full collection. It also does much that this API has no use for.
        """
        self.headers = {}
        context: dict[str, Any] = {}
        parsers, negotiator = self.get_parsers(), self.get_content_negotiator()
        try:
            response = self._answer(Request(request, parsers, (), negotiator, context))
        except Exception as error:
            response = self.handle_exception(error)
        finally:
            # The request puts itself in there.
            context.clear()
        for name, value in self.headers.items():
            response[name] = value
        if isinstance(response, Response):
            response.content = _RENDERER.render(response.data)
            if response.data is None:
                del response["Content-Type"]
            else:
                response["Content-Type"] = _RENDERER.media_type
        return response

    def _answer(self, request: Request) -> Any:
        self.admit(self.request)
        method = str(self.request.method).lower()
        if method == "options" or method not in self.http_method_names or not hasattr(self, method):
            return self.http_method_not_allowed(request)
        handler = getattr(self, method)
        parts = self.checked_parts(request, getattr(handler, "takes", _NOTHING))
        return handler(request, **self.kwargs, **parts)

    def admit(self, request: HttpRequest) -> None:
        """Refuse a caller who may not use the route. The body has not been read yet."""

    def checked_parts(self, request: Request, taken: Takes) -> dict[str, Any]:
        """A route with no key reads nothing that is sent. Monitors add queries to defeat caches."""
        return {}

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
    """A route for one project's key. Its handlers say what they need with `permissions.needs`."""

    authentication_classes = [KeyAuthentication]
    # For a method whose handler does not say.
    needs = Permission.MANAGE
    # Checks a query or a body that the handler does not take.
    nothing: type[Shape] = Shape

    caller: keys.Caller

    @property
    def project_id(self) -> int:
        return self.caller.project_id

    def admit(self, request: HttpRequest) -> None:
        authenticators: Any = self.get_authenticators()
        _, self.caller = authenticators[0].authenticate(request)
        uploads.admit(request, self.project_id, type(self))
        if self.caller.rate_limit:
            keys.count_against_rate_limit(self.caller)
        if (needed := needed_by(self, str(request.method))) not in self.caller.permissions:
            message = why_refused(self.caller.permissions, needed)
            raise Refusal(message, error="Forbidden", status=403)
        # Nothing stored has NUL in its id, and PostgreSQL refuses even to look.
        if self.kwargs and any("\0" in str(part) for part in self.kwargs.values()):
            raise NotFound("Resource")

    def checked_parts(self, request: Request, taken: Takes) -> dict[str, Any]:
        parts = {}
        if taken.query:
            parts["query"] = _single_values(request.query_params, taken.query)
        elif self.request.META.get("QUERY_STRING"):
            _single_values(request.query_params, self.nothing)
        if isinstance(taken.body, type):
            parts["body"] = validated(taken.body, request.data, error=taken.error)
        elif taken.body:
            parts["body"] = taken.body(request.data)
        elif request.data:
            validated(self.nothing, request.data)
        return parts
