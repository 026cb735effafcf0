"""What all of /v2 has in common: its key header, error bodies and lists."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.projects.api import KeyAuthentication, ProjectView
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.fields import Identifier, present, validated
from reliant.projects.paging import MAX_LIMIT, PageQuery, paginate


class ApiKeyHeader(KeyAuthentication):
    header = "x-api-key"


class V2View(ProjectView):
    authentication_classes = [ApiKeyHeader]

    def error_body(self, refusal: Refusal) -> Mapping[str, Any]:
        if refusal.status == 401:
            return {"message": "Invalid access token"}
        # Clients show one key or the other, so each has to say what was wrong.
        if isinstance(refusal, Invalid) or refusal.error == Refusal.error:
            return {"error": f"Bad Request. {refusal.message}", "message": refusal.message}
        return super().error_body(refusal)


class ListQuery(PageQuery):
    limit = serializers.IntegerField(default=10, help_text=f"Clamped to 1 to {MAX_LIMIT}.")


class LongListQuery(PageQuery):
    limit = serializers.IntegerField(default=MAX_LIMIT, help_text=f"Clamped to 1 to {MAX_LIMIT}.")


class Listing(serializers.Serializer[Any]):
    """A page of `Meta.item`."""

    total_count = serializers.IntegerField()

    class Meta:
        item: type[serializers.Serializer[Any]]

    def get_fields(self) -> dict[str, Any]:
        return {"data": self.Meta.item(many=True), **super().get_fields()}


class NamesPal(serializers.Serializer[Any]):
    pal_id = Identifier(required=False, allow_null=True)
    persona_id = Identifier(required=False, allow_null=True, help_text="The older name of pal_id.")


def named_pal(fields: Mapping[str, Any]) -> tuple[str, str] | None:
    """The PAL's id, and which of its two names the request used."""
    named = [(fields[name], name) for name in ("pal_id", "persona_id") if fields.get(name)]
    if len({pal_id for pal_id, _ in named}) > 1:
        raise Invalid("pal_id", "persona_id names another PAL. Send one of them.")
    return named[0] if named else None


def required_pal(fields: Mapping[str, Any]) -> tuple[str, str]:
    named = named_pal(fields)
    if named is None:
        raise Invalid("pal_id", "This field is required.")
    return named


def query_of(request: Request, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
    # As a plain dict, or DRF would take an empty filter for none, and list everyone's.
    return validated(serializer, request.query_params.dict())


def listed(listing: type[Listing], rows: QuerySet[Any], query: dict[str, Any]) -> Response:
    page, pagination = paginate(rows, query)
    return Response(present(listing, {"data": page, "total_count": pagination["total"]}))
