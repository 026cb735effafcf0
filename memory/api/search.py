from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import queries, recall
from memory.api.threads import TurnSerializer
from memory.serializers import ThreadName
from reliant.projects.api import ProjectView
from reliant.projects.fields import Integer, Text, present, validated

DEFAULT_LIMIT = 10
MAX_LIMIT = 1000


class SearchRequest(ThreadName):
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

    def to_representation(self, instance: recall.Match) -> dict[str, Any]:
        vars(instance.turn)["score"] = round(instance.score, 4)
        return super().to_representation(instance.turn)


class SearchResults(serializers.Serializer[Any]):
    results = SearchResult(many=True)


class SearchView(ProjectView):
    def post(self, request: Request) -> Response:
        """The turns of one thread that best match a query. None if there is no such thread."""
        fields = validated(SearchRequest, request.data)
        thread = queries.find_thread(
            self.project_id, fields["schema_id"], fields["end_user_id"], fields["external_id"] or ""
        )
        limit = fields.get("limit") or DEFAULT_LIMIT
        matches = recall.search(thread, fields["query"], limit) if thread else []
        return Response(present(SearchResults, {"results": matches}))
