from typing import Any

from django.db.models import Prefetch
from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory.learning.queue import retry_learning
from memory.models import ROLES, MemoryTag, Turn
from memory.threads import delete_thread
from pals import callbacks, conversations
from pals.api.base import (
    UNSUPPORTED,
    Listing,
    ListQuery,
    NamesPal,
    V2Shape,
    V2View,
    listed,
    required_pal,
)
from pals.api.pal_document import OptionalText
from pals.api.replies import MAX_MESSAGE_CHARS
from pals.definitions import find_pal
from pals.models import Conversation, Pal
from reliant.projects import ignored
from reliant.projects.api import takes
from reliant.projects.errors import Conflict, Invalid
from reliant.projects.fields import (
    AnyJSON,
    Boolean,
    Fields,
    Identifier,
    Integer,
    List,
    Timestamp,
    present,
)
from reliant.projects.paging import Rows, ids_of, json_reply
from reliant.projects.permissions import Permission, needs
from schemas.serializers import TextOrNull

MAX_TAGS = 20
MAX_DURATION_SECONDS = 365 * 24 * 3600


class Properties(V2Shape):
    ignored = ignored.CONVERSATION_PROPERTIES

    max_call_duration = Integer(
        required=False, allow_null=True, min_value=1, max_value=MAX_DURATION_SECONDS
    )


class NewConversation(NamesPal):
    ignored = ignored.CONVERSATION
    unsupported = UNSUPPORTED

    participant_tags = List(
        child=Identifier(),
        required=False,
        allow_null=True,
        help_text="One stable id. Its Memory Store with this PAL is made or reused.",
    )
    memory_stores = List(
        child=Identifier(),
        required=False,
        allow_null=True,
        max_length=MAX_TAGS,
        help_text="Legacy memory tags. Not together with participant_tags.",
    )
    end_user_id = Identifier(
        required=False, allow_null=True, help_text="Who is speaking, where no participant tag says."
    )
    conversation_name = OptionalText(max_length=1000)
    conversational_context = OptionalText(help_text="Follows the PAL's own context.")
    custom_greeting = OptionalText(max_length=MAX_MESSAGE_CHARS)
    callback_url = OptionalText()
    test_mode = Boolean(required=False, allow_null=True)
    properties = Properties(required=False, allow_null=True)


class ConversationQuery(ListQuery):
    status = serializers.ChoiceField(["active", "ended"], required=False)


class VerboseQuery(V2Shape):
    verbose = serializers.BooleanField(default=False, help_text="Adds events.")


class DeleteQuery(V2Shape):
    hard = serializers.BooleanField(default=False)


class LearningSerializer(serializers.Serializer[Any]):
    state = serializers.CharField(source="learning_state", allow_null=True)
    error = serializers.SerializerMethodField()

    def get_error(self, conversation: Conversation) -> str | None:
        return next(
            (each.error for each in conversation.thread.learnings.all() if each.error), None
        )


class ConversationSerializer(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="pk")
    conversation_name = serializers.CharField(source="name")
    conversation_url = serializers.SerializerMethodField()
    status = serializers.CharField()
    callback_url = TextOrNull()
    pal_id = serializers.CharField(source="pal.public_id")
    persona_id = serializers.CharField(source="pal.public_id")
    face_id = serializers.CharField(source="pal.extras.default_face_id", allow_null=True)
    replica_id = serializers.CharField(source="pal.extras.default_face_id", allow_null=True)
    memory_store_id = serializers.CharField(source="store_id", allow_null=True)
    memory_stores = serializers.ListField(child=serializers.CharField(), source="tag_names")
    learning = LearningSerializer(source="*", help_text="state is null where there is no memory.")
    created_at = Timestamp()
    updated_at = Timestamp()

    def get_conversation_url(self, conversation: Conversation) -> str:
        """There is no room to join: this is where messages go."""
        return f"/v2/conversations/{conversation.pk}/respond"


class TranscriptItem(serializers.Serializer[Any]):
    message_id = serializers.CharField()
    role = serializers.ChoiceField(ROLES)
    content = serializers.CharField()
    timestamp = serializers.FloatField(help_text="Seconds since 1970.")
    seconds_from_start = serializers.FloatField()


class EventSerializer(serializers.Serializer[Any]):
    event_type = serializers.CharField()
    timestamp = Timestamp()
    properties = AnyJSON()


class ConversationDetail(ConversationSerializer):
    transcript = TranscriptItem(many=True)
    events = EventSerializer(many=True, required=False)


class ConversationList(Listing):
    class Meta:
        item = ConversationSerializer


def _opening(project_id: int, sent: dict[str, Any]) -> conversations.Opening:
    participants, tags = sent.get("participant_tags") or [], sent.get("memory_stores") or []
    if participants and tags:
        raise Invalid(
            "participant_tags",
            "Send participant_tags (a Memory Store) or memory_stores (legacy tags), not both.",
        )
    if len(participants) > 1:
        raise Invalid("participant_tags", "Send one tag: the participant's stable id.")
    if participants and sent.get("end_user_id") not in (None, participants[0]):
        raise Invalid("end_user_id", "The participant tag already names the person. Leave it out.")
    return conversations.Opening(
        pal=find_pal(project_id, *required_pal(sent)),
        participant=participants[0] if participants else sent.get("end_user_id"),
        use_store=bool(participants),
        tag_names=tags,
        name=sent.get("conversation_name") or "",
        context=sent.get("conversational_context") or "",
        greeting=sent.get("custom_greeting") or "",
        callback_url=sent.get("callback_url") or "",
        max_seconds=(sent.get("properties") or {}).get("max_call_duration"),
        test_mode=bool(sent.get("test_mode")),
    )


class ConversationsView(V2View):
    @takes(query=ConversationQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """Conversations, newest first."""
        found = conversations.stored_conversations()
        found = found.filter(project_id=self.project_id, hidden_at=None)
        if "status" in query:
            found = found.filter(ended_at__isnull=query["status"] == "active")
        tags = Prefetch("tags", MemoryTag.objects.only("name"))
        pal = Prefetch("pal", Pal.objects.only("public_id", "extras"))
        source = Conversation.objects.defer("context").select_related("thread")
        source = source.prefetch_related(pal, "thread__learnings", tags)
        rows = Rows(source, large=("pal__extras",))
        return listed(ConversationList, found.order_by("-created_at", "-pk"), rows, query)

    @needs(Permission.CALL_MODELS)
    @takes(body=NewConversation)
    def post(self, request: Request, body: Fields) -> Response:
        """Start a text conversation with a PAL."""
        opening = _opening(self.project_id, body)
        return Response(present(ConversationSerializer, conversations.start_conversation(opening)))


class ConversationView(V2View):
    @takes(query=VerboseQuery)
    def get(self, request: Request, conversation_id: str, query: Fields) -> HttpResponseBase:
        """One conversation, with its transcript."""
        conversation = conversations.find_conversation(self.project_id, conversation_id)
        rows = Rows(Turn.objects.all(), large=("input", "output"))
        ids = ids_of(callbacks.turns_in_order(conversation))
        shown = present(ConversationSerializer, conversation)
        shown["transcript"] = callbacks.transcript(conversation, rows.each(ids))
        if query["verbose"]:
            said = callbacks.transcript(conversation, rows.each(ids))
            events = callbacks.start_events(conversation) + callbacks.end_events(conversation, said)
            shown["events"] = (present(EventSerializer, event) for event in events)
        return json_reply(shown)

    @takes(query=DeleteQuery)
    def delete(self, request: Request, conversation_id: str, query: Fields) -> Response:
        """Hide a conversation or, with `hard=true`, delete it and the facts only it supports."""
        hard = query["hard"]
        conversation = conversations.find_conversation(
            self.project_id, conversation_id, hidden=hard
        )
        if hard:
            delete_thread(conversation.pk)
        else:
            conversations.hide_conversation(conversation)
        return Response(status=204)


class EndView(V2View):
    @needs(Permission.CALL_MODELS)
    def post(self, request: Request, conversation_id: str) -> Response:
        """End a conversation, which is then learned in the background. Safe to repeat."""
        conversation = conversations.find_conversation(self.project_id, conversation_id)
        conversations.end_conversation(conversation)
        return Response(status=200)


class RetryLearningView(V2View):
    def post(self, request: Request, conversation_id: str) -> Response:
        """Take up learning that has failed, from where it stopped."""
        conversation = conversations.find_conversation(self.project_id, conversation_id)
        if not retry_learning(conversation.pk):
            raise Conflict("This conversation's learning has not failed.")
        return Response(present(ConversationSerializer, conversation), status=202)
