from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from rest_framework.request import Request
from rest_framework.response import Response

from reliant import llm
from reliant.lib.masking import in_words
from reliant.projects.allowed_models import allows
from reliant.projects.api import BearerKey, ProjectView, Takes
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.permissions import Permission, needs
from reliant.projects.streams import event_stream
from reliant.projects.uploads import until_closed
from reliant.relay.call import Call, Whole, error_fields
from reliant.relay.chat import CHAT
from reliant.relay.dialect import Dialect
from reliant.relay.messages import MESSAGES
from reliant.relay.responses import RESPONSES
from reliant.relay.speakers import refuse_misplaced_ids, take_speaker
from reliant.relay.upstream import Failure


class SdkKey(BearerKey):
    """Where OpenAI's and Anthropic's clients put theirs."""

    header = "Authorization (Bearer) or x-api-key"

    def secret(self, request: Request | HttpRequest) -> str:
        return str(request.META.get("HTTP_X_API_KEY") or super().secret(request))


class RelayView(ProjectView):
    authentication_classes = [SdkKey]
    dialect: Dialect = CHAT

    def checked_parts(self, request: Request, taken: Takes) -> dict[str, Any]:
        """The fields are the provider's to check. SDKs add queries of their own."""
        refuse_misplaced_ids(request.query_params, also=["user"])
        if isinstance(request.data, dict):
            refuse_misplaced_ids(request.data)
        return {}

    def error_body(self, refusal: Refusal) -> Mapping[str, Any]:
        if isinstance(refusal, Failure) and not refusal.cause.retryable:
            self.headers["x-should-retry"] = "false"
        return self.dialect.error_body(refusal.status, error_fields(refusal))


class ModelsView(RelayView):
    @needs(Permission.READ_SETUP)
    def get(self, request: Request) -> Response:
        """The models to offer. They are the project's own list, and each provider's default."""
        allowed, ready = self.caller.allowed_models, llm.configured_providers()
        named = [spec for spec in allowed.split() if not spec.endswith("*")]
        models = []
        for spec in (*named, settings.DEFAULT_MODEL, *ready):
            # A provider may have no default, and the server none either.
            with suppress(llm.ProviderError, ValueError):
                models.append(llm.resolve_model(spec))
        models = [m for m in dict.fromkeys(models) if m.provider in ready and allows(allowed, m)]
        # Anthropic's clients always send their version, and can call only its models.
        anthropic = "HTTP_ANTHROPIC_VERSION" in request.META
        data = [
            {"id": str(model), "object": "model", "created": 0, "owned_by": model.provider}
            for model in models
            if (model.provider == "anthropic") == anthropic
        ]
        return Response({"object": "list", "data": data})


class CallView(RelayView):
    @needs(Permission.CALL_MODELS)
    def post(self, request: Request) -> HttpResponseBase:
        dialect, environ, body = self.dialect, request.META, request.data
        if not isinstance(body, dict) or not body:
            raise Invalid("body", "Must be a JSON object with a model and its messages.")
        call = Call(dialect, self.caller, body, until_closed(environ))
        speaker = take_speaker(dialect, body, environ, self.project_id)
        headers = {
            name: request.headers[name] for name in dialect.headers if name in request.headers
        }
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise Invalid(name, "Must be printable ASCII.")
        reply = call.send(speaker, headers, int(environ["CONTENT_LENGTH"]))
        told = {"X-Masked": in_words(call.masked)} if call.masked else {}
        if isinstance(reply, bytes):
            return HttpResponse(reply, content_type="application/json")
        if isinstance(reply, Whole):
            length = {"Content-Length": str(reply.size)}
            return StreamingHttpResponse(reply.parts, "application/json", headers=told | length)
        return event_stream(reply, told)


class ChatView(CallView):
    """OpenAI's Chat Completions, with the person's memory."""


class ResponsesView(CallView):
    """OpenAI's Responses, with the person's memory."""

    dialect = RESPONSES


class MessagesView(CallView):
    """Anthropic's Messages, with the person's memory."""

    dialect = MESSAGES
