"""The route that takes a message and gives the PAL's reply, whole or as events."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from typing import Any

from django.http import HttpResponseBase, StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from pals.api.base import (
    V2Shape,
    V2View,
)
from pals.respond import Reply, active_conversation, respond
from reliant.idempotency.claims import Claim, once
from reliant.lib import sql
from reliant.llm.sse import event
from reliant.projects.api import as_refusal, takes
from reliant.projects.fields import (
    Boolean,
    Fields,
    Masked,
    Number,
    Text,
    present,
)
from reliant.projects.permissions import Permission, needs
from reliant.projects.streams import event_stream
from reliant.projects.uploads import until_closed

MAX_MESSAGE_CHARS = 100_000


class Said(V2Shape):
    text = Text(max_length=MAX_MESSAGE_CHARS)
    timeout_s = Number(required=False, allow_null=True, min_value=0.001)
    stream = Boolean(
        required=False,
        allow_null=True,
        help_text="Answer with server-sent events: `delta` with each piece of the text, then "
        "`done` with this route's usual reply, or `error`.",
    )


class ReplySerializer(serializers.Serializer[Any]):
    status = serializers.CharField(default="ready")
    text = serializers.CharField()
    stored = serializers.BooleanField(
        help_text="False if the person has turned memory off, or the conversation ended meanwhile."
    )
    truncated = serializers.BooleanField(help_text="The reply was cut at the token limit.")
    masked = Masked()

    def to_representation(self, instance: Reply) -> dict[str, Any]:
        fields = instance._asdict()
        return super().to_representation(Masked.of(fields.pop("masked")) | fields)


def _keep_reply(claim: Claim, reply: Reply) -> None:
    claim.keeps_reply, claim.seals_reply = reply.stored, bool(reply.masked)
    claim.answer(Response(present(ReplySerializer, reply)))


def _events(parts: Iterator[str | Reply]) -> Iterator[bytes]:
    try:
        for part in parts:
            # The client may be slow to take it.
            sql.release_connection()
            if isinstance(part, Reply):
                yield event(present(ReplySerializer, part), "done")
            else:
                # An empty chunk is not sent, but lets the server notice that the client has gone.
                yield event({"text": part}, "delta") if part else b""
    except Exception as error:
        # Most clients would take a dropped connection for the end of the reply.
        refusal = as_refusal(error)
        yield event({"error": refusal.error, "message": refusal.message}, "error")


def _streamed(parts: Iterator[str | Reply]) -> StreamingHttpResponse:
    # Waited for here, so that a failure before the model has begun gets its own HTTP status.
    return event_stream(_events(chain([next(parts)], parts)))


class RespondView(V2View):
    @needs(Permission.CALL_MODELS)
    @takes(body=Said)
    def post(self, request: Request, conversation_id: str, body: Fields) -> HttpResponseBase:
        """Send the participant's message and wait for the PAL's reply."""
        stream, held = bool(body.get("stream")), until_closed(request.META)

        def answer(claim: Claim | None) -> HttpResponseBase:
            conversation, keep = active_conversation(self.project_id, conversation_id), None
            if claim:
                claim.keeps_reply = not conversation.opted_out
                claim.belongs_to(conversation.party, conversation_id)
                keep = partial(_keep_reply, claim)
            timeout = body.get("timeout_s")
            parts = respond(
                conversation, body["text"], timeout=timeout, stream=stream, on_record=keep
            )
            if not stream:
                [reply] = parts
                return Response(present(ReplySerializer, reply))
            held.callback(sql.release_connection)
            return _streamed(held.enter_context(closing(parts)))

        response = once(request, self.project_id, answer)
        if stream and isinstance(response, Response):
            kept = Reply(*map(response.data.get, Reply._fields))
            response = _streamed(iter([kept.text, kept]))
            response["Idempotent-Replayed"] = "true"
        return response
