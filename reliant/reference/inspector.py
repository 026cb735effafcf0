"""Tells drf-spectacular about one route, and about our own fields."""

import inspect
import re
from http import HTTPStatus
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, OpenApiResponse
from rest_framework import serializers

from memory.serializers import PastTime
from pals.api.base import NamesPal, V2Shape, V2View
from reliant.mcp.views import McpView
from reliant.privacy import export_shapes
from reliant.projects.api import ProjectView
from reliant.projects.fields import AnyJSON, Identifier, Shape
from reliant.projects.permissions import Permission, needed_by
from reliant.reference import samples
from reliant.reference.refusals import refusals
from reliant.reference.route import Reply, Route
from reliant.relay.views import RelayView
from schemas.serializers import CAMEL_CASE, SchemaChanges

_WHICH_KEY = {
    Permission.MANAGE: "Needs a key with `can_manage`.",
    Permission.OWN_MEMORY: "Needs a key that is bound to one person.",
}
SECURITY_SCHEMES = {
    "ReliantKey": {
        "type": "apiKey",
        "in": "header",
        "name": "X-Reliant-Key",
        "description": "A project's key, for every route outside `/v1` and `/v2`.",
    },
    "V2Key": {
        "type": "apiKey",
        "in": "header",
        "name": "x-api-key",
        "description": "The same key, for the routes under `/v1` and `/v2`.",
    },
    "BearerKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "The same key, as OpenAI's clients send it to the routes under `/v1`.",
    },
    "BoundKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "A key from `create_key --end-user-id`, for `/mcp` alone.",
    },
    "OperatorToken": {
        "type": "http",
        "scheme": "bearer",
        "description": "`RELIANT_PROMETHEUS_TOKEN`, for `/prometheus` alone.",
    },
}

_PATH_PARAMETERS = {
    "schema_id": "A version's id, or the slug for the latest version.",
    "tag": "The tag's name, percent-encoded. It may hold slashes.",
}
_WORTH_A_RETRY = [409, 429, 502, 503]
_IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "minLength": 1, "maxLength": 255},
    OpenApiParameter.HEADER,
    description="A random value. A repeat with it gets the first reply, and calls no model.",
)


def _reply_header(name: str, description: str, statuses: Any) -> OpenApiParameter:
    return OpenApiParameter(name, str, "header", description=description, response=statuses)


def _examples(values: dict[str, Any]) -> list[OpenApiExample]:
    return [OpenApiExample(title, value) for title, value in values.items() if value is not None]


def _add_other_names(schema: dict[str, Any], shape: Shape) -> None:
    """Those that a body may have beside its fields."""
    properties = schema["properties"]
    if isinstance(shape, SchemaChanges):
        for name, usual in CAMEL_CASE.items():
            properties[name] = {**properties[usual], "description": f"The same as `{usual}`."}
    for name in shape.ignored:
        properties[name] = {"description": "Accepted and ignored."}
    for name, advice in shape.unsupported.items():
        properties[name] = {"description": f"Refused unless empty. {advice}", "deprecated": True}
    if not isinstance(shape, V2Shape):
        schema["additionalProperties"] = False


class RouteInspector(AutoSchema):
    def __init__(self, route: Route, subject: str) -> None:
        super().__init__()
        self.route, self.subject = route, subject

    def _sentences(self) -> list[str]:
        handler = getattr(self.view, self.method.lower(), None)
        text = self.route.summary or handler.__doc__ or type(self.view).__mro__[1].__doc__ or ""
        return inspect.cleandoc(text).split(". ", 1)

    def get_operation_id(self) -> str:
        return self.route.name

    def get_tags(self) -> list[str]:
        return [self.subject]

    def get_summary(self) -> str:
        return self._sentences()[0].removesuffix(".")

    def get_description(self) -> str:  # type: ignore[override]
        parts = [*self._sentences()[1:], self.route.note]
        if isinstance(self.view, ProjectView):
            needed = needed_by(self.view, self.route.method)
            parts.append(
                _WHICH_KEY.get(needed, "Any key that is not bound to a person may do this.")
            )
        return "\n\n".join(filter(None, parts))

    def get_auth(self) -> Any:
        if isinstance(self.view, McpView):
            return [{"BoundKey": []}]
        if isinstance(self.view, RelayView):
            return [{"V2Key": []}, {"BearerKey": []}]
        if isinstance(self.view, ProjectView):
            return [{"V2Key" if isinstance(self.view, V2View) else "ReliantKey": []}]
        return [{"OperatorToken": []}] if 401 in self.route.replies else [{}]

    def get_override_parameters(self) -> Any:
        parameters: list[Any] = [
            OpenApiParameter(
                name,
                {"type": "string", "minLength": 1},
                OpenApiParameter.PATH,
                description=_PATH_PARAMETERS.get(name, ""),
                examples=_examples({name: samples.BY_NAME[name]}),
            )
            for name in re.findall(r"{(\w+)}", self.route.path)
        ]
        if self.route.query:
            parameters.append(self.route.query)
        if self.route.idempotent:
            replayed = _reply_header("Idempotent-Replayed", "`true` on a repeat.", [200, 207])
            parameters += [_IDEMPOTENCY_KEY, replayed]
        return [
            *parameters,
            _reply_header("Retry-After", "Seconds to wait, where that is known.", _WORTH_A_RETRY),
        ]

    def get_request_serializer(self) -> Any:
        return self.route.body

    def get_response_serializers(self) -> Any:
        responses = {}
        replies = sorted({**self.route.replies, **refusals(self.route, self.view)}.items())
        if self.route.streamed:
            replies.append((200, self.route.streamed))
        for status, reply in replies:
            if not isinstance(reply, Reply):
                reply = Reply(f"{HTTPStatus(status).phrase}.", reply)
            examples = _examples({"Example": reply.example})
            responses[status, reply.media_type] = OpenApiResponse(
                reply.body, reply.description, examples
            )
        return responses

    def get_serializer_name(self, serializer: Any, direction: Any) -> str:
        name = type(serializer).__name__.removesuffix("Request")
        return f"Exported{name}" if type(serializer).__module__ == export_shapes.__name__ else name

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation: Any = super().get_operation(*args, **kwargs)
        if body := operation.get("requestBody"):
            # Also where no one field is required.
            body["required"] = True
            # Added here, or the example of a body that is a list would be put in another.
            body["content"]["application/json"]["examples"] = {
                title.title().replace(" ", ""): {"summary": title, "value": value}
                for title, value in self.route.examples.items()
            }
        for parameter in operation.get("parameters", ()):
            # A query string has no null.
            if parameter["schema"].get("type") == ["string", "null"]:
                parameter["schema"]["type"] = "string"
        return operation

    def resolve_serializer(self, serializer: Any, direction: Any, *args: Any) -> Any:
        component = super().resolve_serializer(serializer, direction, *args)
        serializer = serializer() if isinstance(serializer, type) else serializer
        # A component is registered, and empty, while its own fields are being mapped.
        if "properties" in (schema := component.schema or {}):
            self._complete(schema, serializer, direction)
        return component

    def _complete(self, schema: dict[str, Any], serializer: Any, direction: Any) -> None:
        """Add what drf-spectacular cannot know. It may be given a schema again."""
        properties = schema["properties"]
        for name, field in serializer.fields.items():
            if name in properties:
                properties[name] = self._of_field(field, properties[name], direction)
        # A base class's docstring describes only a part.
        if not type(serializer).__doc__:
            schema.pop("description", None)
        if isinstance(serializer, Shape) and direction == "request":
            _add_other_names(schema, serializer)
        if isinstance(serializer, NamesPal) and type(serializer) is self.route.body:
            schema["anyOf"] = [{"required": [name]} for name in NamesPal().fields]

    def _of_field(self, field: Any, schema: dict[str, Any], direction: Any) -> dict[str, Any]:
        if isinstance(field, serializers.ListField):
            schema["items"] = self._of_field(field.child, schema["items"], direction)
        elif isinstance(field, PastTime):
            schema = {"type": ["string", "number", "null"], "description": field.help_text}
        elif isinstance(field, AnyJSON):
            schema = {"description": field.help_text or "Any JSON value."}
        elif isinstance(field, Identifier):
            schema["type"] = ["string", "integer", *(["null"] if field.allow_null else [])]
        is_value = not isinstance(field, serializers.BaseSerializer | serializers.BooleanField)
        if is_value and direction == "response" and field.field_name in samples.BY_NAME:
            schema["examples"] = [samples.BY_NAME[field.field_name]]
        return schema
