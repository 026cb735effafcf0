from typing import Any

from rest_framework import serializers

from reliant.reference.route import Route, Subject
from reliant.reference.samples import CONTACT, SLUG
from schemas.serializers import (
    NewSchema,
    SchemaChanges,
    SchemaList,
    SchemaSerializer,
    VersionList,
)


class Deactivated(serializers.Serializer[Any]):
    success = serializers.BooleanField()
    message = serializers.CharField()


_CONTACT = {"name": "Contact", "slug": SLUG, "memory_enabled": True, "definition": CONTACT}
_ONE = "/schemas/{schema_id}"

SCHEMAS = Subject(
    "Schemas",
    "A JSON Schema that outputs must satisfy, with its prompt, fallbacks and memory settings. Each "
    "version has an id that stays pinned to it; the slug means the latest.",
    [
        Route(
            "POST /schemas",
            "create_schema",
            {201: SchemaSerializer, 409: "The `id` or `slug` names another schema."},
            body=NewSchema,
            examples={
                "With memory": _CONTACT,
                "With fallbacks": {
                    **_CONTACT,
                    "system_prompt": "Extract the user's contact details.",
                    "fallback_providers": ["openai:gpt-6-luna"],
                    "safe_fallback": {"name": "Unknown", "email": None, "phone": None},
                },
            },
            note="`fallback_providers` are tried in order, and `safe_fallback` is the output when "
            "all fail. With `quality_criteria`, an output that the model scores under "
            "`quality_threshold` is a failed attempt. With no `slug`, a schema that is identical "
            "to an existing one returns that one.",
        ),
        Route("GET /schemas", "list_schemas", {200: SchemaList}),
        Route(f"GET {_ONE}", "get_schema", {200: SchemaSerializer}),
        Route(
            f"PUT {_ONE}",
            "update_schema",
            {200: SchemaSerializer},
            body=SchemaChanges,
            examples={
                "A longer window": {"memory_window": 20},
                "A new version": {"system_prompt": "Extract contact details. Never guess."},
            },
        ),
        Route(f"DELETE {_ONE}", "delete_schema", {200: Deactivated}),
        Route(f"GET {_ONE}/versions", "list_schema_versions", {200: VersionList}),
    ],
)
