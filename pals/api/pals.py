from typing import Any

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from pals import definitions
from pals.api import pal_document
from pals.api.base import Listing, ListQuery, V2Shape, V2View, listed, named_pal
from pals.api.pal_document import NewPal
from pals.models import Pal
from reliant.lib import sql
from reliant.projects import ignored
from reliant.projects.api import takes
from reliant.projects.fields import AnyJSON, Fields, Timestamp, present
from reliant.projects.paging import Rows
from reliant.projects.permissions import Permission, needs


class OnePalQuery(V2Shape):
    ignored = ignored.PAL_QUERY


class PalQuery(ListQuery, OnePalQuery):
    pal_type = serializers.ChoiceField(["user", "system"], required=False)
    persona_type = serializers.ChoiceField(["user", "system"], required=False)


class PalSerializer(serializers.Serializer[Any]):
    """Under both generations of names."""

    pal_id = serializers.CharField()
    persona_id = serializers.CharField(source="pal_id")
    pal_name = serializers.CharField()
    persona_name = serializers.CharField(source="pal_name")
    system_prompt = serializers.CharField()
    context = serializers.CharField()  # type: ignore[assignment]
    greeting = serializers.CharField()
    memory_profile = serializers.BooleanField()
    memory_recall = serializers.BooleanField()
    pipeline_mode = serializers.CharField()
    default_face_id = serializers.CharField(allow_null=True)
    default_replica_id = serializers.CharField(source="default_face_id", allow_null=True)
    conferencing_email = serializers.CharField(allow_null=True)
    document_ids = AnyJSON()
    document_tags = AnyJSON()
    layers = AnyJSON()
    created_at = Timestamp()
    updated_at = Timestamp()

    def to_representation(self, pal: Pal) -> dict[str, Any]:
        fixed = {
            "pal_id": pal.public_id,
            "created_at": pal.created_at,
            "updated_at": pal.updated_at,
        }
        return super().to_representation({**pal_document.of(pal), **fixed})


class PalList(Listing):
    class Meta:
        item = PalSerializer


class PalsView(V2View):
    @needs(Permission.READ_SETUP)
    @takes(query=PalQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """The project's PALs, newest first. There are no stock ones of type `system`."""
        found = Pal.objects.filter(project_id=self.project_id, is_active=True)
        if "system" in (query.get("pal_type"), query.get("persona_type")):
            found = found.none()
        rows = Rows(Pal.objects.all(), large=("system_prompt", "context", "greeting", "extras"))
        return listed(PalList, found.order_by("-created_at", "-pk"), rows, query)

    @takes(body=NewPal)
    def post(self, request: Request, body: Fields) -> Response:
        """Create a PAL, under a new id or the one that it had elsewhere."""
        old_id = named_pal(body)
        fields = {**pal_document.model_fields(body), "public_id": old_id and old_id[0]}
        return Response(present(PalSerializer, definitions.create_pal(self.project_id, fields)))


class PalView(V2View):
    # How an unknown id is named in the error.
    id_field = "pal_id"

    def _find(self, pal_id: str) -> Pal:
        return definitions.find_pal(self.project_id, pal_id, self.id_field)

    @needs(Permission.READ_SETUP)
    @takes(query=OnePalQuery)
    def get(self, request: Request, pal_id: str, query: Fields) -> Response:
        """One PAL."""
        return Response(present(PalSerializer, self._find(pal_id)))

    @takes(body=pal_document.operations)
    def patch(self, request: Request, pal_id: str, body: list[Fields]) -> Response:
        """Apply a JSON Patch, whole or not at all. 304 if it changes nothing."""
        pal = self._find(pal_id)
        with sql.atomic():
            pal = definitions.lock_pal(pal)
            changed = definitions.update_pal(pal, pal_document.patched(pal, body))
        return Response(present(PalSerializer, pal)) if changed else Response(status=304)

    def delete(self, request: Request, pal_id: str) -> Response:
        """Deactivate a PAL. What it remembers stays until that is deleted or erased."""
        definitions.delete_pal(self._find(pal_id))
        return Response(status=204)
