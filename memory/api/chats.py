"""Memory for apps that call their own model."""

from typing import Any

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import adding, chats
from memory.context import MAX_BLOCK_CHARS
from memory.excerpts import DEFAULT_CHARS, excerpt_for
from memory.facts import MAX_FACT_CHARS
from memory.messages import exchanges_in
from reliant.idempotency.claims import Claim, once
from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import Invalid
from reliant.projects.fields import (
    AnyJSON,
    Fields,
    Identifier,
    Integer,
    List,
    Masked,
    Shape,
    Text,
    Timestamp,
    present,
)
from reliant.projects.masking import masker_for
from reliant.projects.people import ensure_person, is_opted_out
from reliant.projects.permissions import Permission, needs

MAX_MESSAGES = 2000
MAX_FACTS = 200


class ChatName(Shape):
    end_user_id = Identifier()
    external_id = Identifier(default="", allow_null=True, allow_blank=True)


class AddRequest(ChatName):
    messages = List(
        child=AnyJSON(),
        max_length=MAX_MESSAGES,
        required=False,
        allow_null=True,
        help_text="In OpenAI's shape. Only the text of the user and the assistant is stored.",
    )
    facts = List(
        child=Text(max_length=MAX_FACT_CHARS),
        max_length=MAX_FACTS,
        required=False,
        allow_null=True,
        help_text="Statements about the person, which go into their profile as they are.",
    )


class AddResult(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(allow_null=True, help_text="Null if no turn was sent.")
    turns_added = serializers.IntegerField()
    turns_skipped = serializers.IntegerField(help_text="Turns that the thread had already.")
    facts_added = serializers.IntegerField()
    memory_ids = serializers.ListField(
        child=serializers.CharField(), help_text="One for each fact sent, new or not."
    )
    masked = Masked()
    opted_out = serializers.BooleanField(
        required=False, help_text="They have turned memory off, so nothing was added."
    )


class AddView(ProjectView):
    @needs(Permission.USE_MEMORY)
    @takes(body=AddRequest)
    def post(self, request: Request, body: Fields) -> HttpResponseBase:
        """Add messages and facts to a person's memory, all or none. A repeat adds nothing."""
        if body.get("messages") is None and body.get("facts") is None:
            raise Invalid("body", "Give messages, facts or both.")
        masker = masker_for(self.project_id)
        turns = exchanges_in(body.get("messages") or [], masker)
        facts = body.get("facts") or []

        def answer(claim: Claim | None) -> Response:
            person = ensure_person(self.project_id, body["end_user_id"])
            if claim:
                claim.keeps_reply = not is_opted_out(self.project_id, body["end_user_id"])
                claim.belongs_to(person, None)
            thread = body["external_id"] or ""
            added = adding.add(self.project_id, person, masker, thread, turns, facts)
            result: dict[str, Any] = {
                "conversation_id": added.thread_id,
                "turns_added": added.turns,
                "turns_skipped": len(turns) - added.turns,
                "facts_added": sum(is_new for _, is_new in added.facts),
                "memory_ids": [fact.public_id for fact, _ in added.facts],
            }
            result |= {"opted_out": True} if added.opted_out else Masked.of(masker.counts)
            return Response(present(AddResult, result))

        return once(request, self.project_id, answer)


class ContextRequest(ChatName):
    query = Text(allow_blank=True, help_text="Usually the person's new message.")
    max_chars = Integer(
        min_value=1,
        max_value=MAX_BLOCK_CHARS,
        required=False,
        allow_null=True,
        help_text=f"The most that `context` may have. {DEFAULT_CHARS:,} by default.",
    )


class ShownFact(serializers.Serializer[Any]):
    memory_id = serializers.CharField(source="public_id")
    memory = serializers.CharField(source="text")
    said_at = Timestamp()


class ShownTurn(serializers.Serializer[Any]):
    turn_id = serializers.CharField(source="id")
    input = serializers.CharField()
    output = AnyJSON(help_text="Text. Empty for a turn of another thread.")
    date = serializers.CharField(source="day")


class ContextResult(serializers.Serializer[Any]):
    # DRF takes declared fields off the class, so its own `context` is still there.
    context = serializers.CharField(  # type: ignore[assignment]
        help_text="To put before the person's message. May be empty."
    )
    facts = ShownFact(many=True, help_text="Those in `context`, unescaped.")
    turns = ShownTurn(many=True, help_text="Those in `context`, unescaped.")


class ContextView(ProjectView):
    @needs(Permission.USE_MEMORY)
    @takes(body=ContextRequest)
    def post(self, request: Request, body: Fields) -> Response:
        """What a model should know of a person, to answer a query. Nothing is stored."""
        chat = chats.find_chat(self.project_id, body["end_user_id"], body["external_id"] or "")
        excerpt = excerpt_for(chat, body["query"], body.get("max_chars") or DEFAULT_CHARS)
        return Response(present(ContextResult, excerpt))
