"""What all of /v2 has in common: its key header, its rule for names, error bodies and lists."""

from collections.abc import Mapping
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase
from rest_framework import serializers

from reliant.projects import names
from reliant.projects.api import KeyAuthentication, ProjectView
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.fields import Fields, Identifier, Shape
from reliant.projects.paging import MAX_LIMIT, PageQuery, Rows, list_reply, paginate

# Refused also where they are not taken: dropping one would change whose memory is used or shown.
_MEANINGFUL_NAMES = (
    "end_user_id",
    "external_id",
    "participant_tag",
    "participant_tags",
    "memory_stores",
    "memory_store_id",
    "pinned_memories",
    "pal_id",
    "persona_id",
    "system_prompt",
    "status",
    "hard",
)


class V2Shape(Shape):
    """Tavus adds fields often, so a name is let through if it is nothing like one of ours."""

    def problem_with(self, name: str) -> str | None:
        if meant := names.respelled(name, self.unsupported):
            return self.unsupported[meant]
        if names.near_miss(name, [*self.known, *_MEANINGFUL_NAMES]):
            return super().problem_with(name)
        return None


def _lacking(feature: str, instead: str, *fields: str) -> dict[str, str]:
    return dict.fromkeys(fields, f"{feature} are not supported. {instead}")


_IN_THE_PROMPT = "Put their rules in the PAL's system_prompt."
# What would shape a reply at Tavus, and would never reach the model here.
UNSUPPORTED = {
    **_lacking("Documents", "Put their text in the context.", "document_ids", "document_tags"),
    **_lacking("Guardrails", _IN_THE_PROMPT, "guardrail_ids", "guardrail_tags", "guardrails_id"),
    **_lacking("Objectives", _IN_THE_PROMPT, "objectives_id"),
    **_lacking(
        "Tools and skills", "Leave them out.", "tools", "tool_ids", "skills", "capabilities"
    ),
}


class ApiKeyHeader(KeyAuthentication):
    header = "x-api-key"


class V2View(ProjectView):
    authentication_classes = [ApiKeyHeader]
    nothing = V2Shape

    def error_body(self, refusal: Refusal) -> Mapping[str, Any]:
        if refusal.status == 401:
            return {"message": "Invalid access token"}
        # Clients show one key or the other, so each has to say what was wrong.
        if isinstance(refusal, Invalid) or refusal.error == Refusal.error:
            return {"error": f"Bad Request. {refusal.message}", "message": refusal.message}
        return super().error_body(refusal)


class ListQuery(V2Shape, PageQuery):
    limit = serializers.IntegerField(default=10, help_text=f"Clamped to 1 to {MAX_LIMIT}.")


class LongListQuery(V2Shape, PageQuery):
    limit = serializers.IntegerField(default=MAX_LIMIT, help_text=f"Clamped to 1 to {MAX_LIMIT}.")


class Listing(serializers.Serializer[Any]):
    """A page of `Meta.item`."""

    total_count = serializers.IntegerField()

    class Meta:
        item: type[serializers.Serializer[Any]]

    def get_fields(self) -> dict[str, Any]:
        return {"data": self.Meta.item(many=True), **super().get_fields()}


class NamesPal(V2Shape):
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


def listed(
    listing: type[Listing], found: QuerySet[Any], rows: Rows, query: Fields
) -> HttpResponseBase:
    ids, pagination = paginate(found, query)
    return list_reply(listing, "data", rows, ids, total_count=pagination["total"])
