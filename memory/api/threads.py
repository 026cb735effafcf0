import re
from collections.abc import Collection
from typing import Any

from django.db.models import Prefetch
from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import threads
from memory.models import ConversationThread, ThreadKind, Turn
from memory.models.threads import PLAIN_THREADS
from reliant.lib.ids import digest
from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import NotFound
from reliant.projects.fields import (
    AnyJSON,
    Fields,
    Identifier,
    Shape,
    Timestamp,
    present,
)
from reliant.projects.paging import (
    PageQuery,
    PaginationSerializer,
    Rows,
    list_reply,
    paginate,
)
from reliant.projects.people import find_person
from reliant.projects.quick import QuickSerializer
from schemas.serializers import TextOrNull
from schemas.versions import labels_only, versions_named


class KindQuery(Shape):
    kind = serializers.ChoiceField(
        [*ThreadKind.values, "all"],
        required=False,
        help_text="pal is a conversation's thread, and chat one with no schema and no PAL. "
        "By default, execute in the list and any but pal for an id.",
    )


class TurnQuery(PageQuery, KindQuery):
    pass


class ThreadQuery(PageQuery, KindQuery):
    end_user_id = Identifier(required=False)
    external_id = Identifier(required=False, allow_blank=True, help_text="Empty: default threads.")
    schema_id = Identifier(required=False, help_text="Any version's id, or the slug.")


class ThreadSerializer(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="id")
    kind = serializers.ChoiceField(ThreadKind.values)
    schema_id = serializers.CharField(source="schema.latest.public_id", allow_null=True)
    schema_slug = serializers.CharField(source="schema.slug", allow_null=True)
    end_user_id = serializers.CharField(source="end_user.identifier", allow_null=True)
    external_id = TextOrNull()
    turn_count = serializers.IntegerField()
    created_at = Timestamp()
    last_active_at = Timestamp()


class ThreadList(serializers.Serializer[Any]):
    threads = ThreadSerializer(many=True)
    pagination = PaginationSerializer()


class TurnSerializer(QuickSerializer):
    turn_id = serializers.CharField(source="id")
    input = serializers.CharField()
    output = AnyJSON(source="output_value", allow_null=True)
    truncated = serializers.BooleanField(help_text="The input, the output or both were cut.")
    output_truncated = serializers.BooleanField(help_text="Then output is text, not the value.")
    created_at = Timestamp()


class TurnList(serializers.Serializer[Any]):
    turns = TurnSerializer(many=True)
    pagination = PaginationSerializer()


def _kinds(query: Fields, default: Collection[str] = PLAIN_THREADS) -> Collection[str]:
    if "kind" not in query:
        return default
    return ThreadKind.values if query["kind"] == "all" else [query["kind"]]


class ThreadsView(ProjectView):
    @takes(query=ThreadQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """Threads, most recently active first."""
        filters: dict[str, Any] = {"project": self.project_id}
        if "end_user_id" in query:
            person = find_person(self.project_id, query["end_user_id"])
            # The person implies the project, and without it SQLite picks the right index.
            filters = {"end_user__in": [person] if person else []}
        if "external_id" in query:
            filters["external_digest"] = digest(query["external_id"])
        if "schema_id" in query:
            named = versions_named(self.project_id, query["schema_id"])
            filters["schema__in"] = set(named.values())
        kinds = _kinds(query, default=[ThreadKind.EXECUTE])
        found = threads.visible_threads(kinds).filter(**filters).order_by("-last_active_at", "-id")
        total = threads.threads_to_count(kinds).filter(**filters).count()
        ids, pagination = paginate(found, query, total=total)
        latest = Prefetch("schema__latest", labels_only())
        rows = Rows(ConversationThread.objects.select_related("end_user").prefetch_related(latest))
        return list_reply(ThreadList, "threads", rows, ids, pagination=pagination)


class ThreadView(ProjectView):
    @takes(query=KindQuery)
    def get(self, request: Request, conversation_id: str, query: Fields) -> Response:
        """One thread."""
        thread = threads.find_thread(self.project_id, conversation_id, _kinds(query))
        return Response(present(ThreadSerializer, thread))

    def delete(self, request: Request, conversation_id: str) -> Response:
        """Delete a thread, its turns and the content of its executions."""
        threads.delete_thread(threads.find_thread(self.project_id, conversation_id).pk)
        return Response(status=204)


class TurnsView(ProjectView):
    @takes(query=TurnQuery)
    def get(self, request: Request, conversation_id: str, query: Fields) -> HttpResponseBase:
        """A thread's turns, oldest first."""
        thread = threads.find_thread(self.project_id, conversation_id, _kinds(query))
        turns = thread.turns.order_by("created_at", "id")
        ids, pagination = paginate(turns, query, total=thread.turn_count)
        rows = Rows(Turn.objects.all(), large=("input", "output"))
        return list_reply(TurnList, "turns", rows, ids, pagination=pagination)


class TurnView(ProjectView):
    def delete(self, request: Request, conversation_id: str, turn_id: str) -> Response:
        """Delete a turn and the content of its execution."""
        thread = threads.find_thread(self.project_id, conversation_id)
        is_id = re.fullmatch("[0-9]{1,18}", turn_id)
        in_thread = is_id and thread.turns.filter(pk=turn_id).exists()
        if not in_thread or not threads.delete_turns([int(turn_id)]):
            raise NotFound("Turn")
        return Response(status=204)
