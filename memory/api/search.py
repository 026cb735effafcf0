from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import chats, queries
from memory.api.threads import TurnSerializer
from memory.search.turns import Found, Match, find_turns
from memory.serializers import ThreadName
from reliant.projects.api import ProjectView, takes
from reliant.projects.fields import Fields, Identifier, Integer, Text, present

DEFAULT_LIMIT = 10
MAX_LIMIT = 1000


class SearchRequest(ThreadName):
    schema_id = Identifier(
        required=False,
        allow_null=True,
        help_text="A version's id, or the slug. Without one, the person's chat is searched.",
    )
    query = Text()
    limit = Integer(
        min_value=1,
        max_value=MAX_LIMIT,
        required=False,
        allow_null=True,
        help_text=f"{DEFAULT_LIMIT} by default.",
    )


class SearchResult(TurnSerializer):
    score = serializers.FloatField(help_text="Comparable only within one search.")

    def to_representation(self, instance: Match) -> dict[str, Any]:
        vars(instance.turn)["score"] = round(instance.hit.score, 4)
        return super().to_representation(instance.turn)


class SearchResults(serializers.Serializer[Any]):
    results = SearchResult(many=True, source="matches")
    indexing = serializers.BooleanField(
        help_text="True while some turns are not yet indexed by their words or their meaning."
    )


class SearchView(ProjectView):
    @takes(body=SearchRequest)
    def post(self, request: Request, body: Fields) -> Response:
        """The turns of one thread that best match a query. None if there is no such thread."""
        whose = body["end_user_id"], body["external_id"] or ""
        if schema_id := body.get("schema_id"):
            thread = queries.find_thread(self.project_id, schema_id, *whose)
        else:
            thread = chats.find_chat(self.project_id, *whose).thread
        limit = body.get("limit") or DEFAULT_LIMIT
        found = find_turns(thread, body["query"], limit) if thread else Found([], indexing=False)
        return Response(present(SearchResults, found))
