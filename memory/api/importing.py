from contextlib import closing
from dataclasses import asdict
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory.importing import Staging, write_at_once
from memory.serializers import ImportRequest
from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import Conflict
from reliant.projects.fields import Fields, Masked, present


class ImportResult(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(allow_null=True, help_text="Null if no turn was sent.")
    imported = serializers.IntegerField(help_text="Turns added.")
    skipped = serializers.IntegerField(help_text="Turns that an earlier import had added.")
    truncated = serializers.IntegerField(help_text="Turns sent that were too long to keep whole.")
    masked = Masked()


class ImportView(ProjectView):
    @takes(body=ImportRequest)
    def post(self, request: Request, body: Fields) -> Response:
        """Add past turns to a thread, all or none. Sending them again adds nothing."""
        with closing(Staging(self.project_id)) as staging:
            staging.add(body)
            result = write_at_once(staging)
        if result.dropped:
            raise Conflict(
                "This person has turned memory off, or was erased just now, so nothing was stored."
            )
        counts = {**asdict(result), "truncated": staging.truncated_count}
        return Response(present(ImportResult, counts | Masked.of(staging.maskers.counts)))
