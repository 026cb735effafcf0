from typing import Any

from django.conf import settings
from rest_framework import serializers

from reliant import llm
from reliant.projects import ignored
from reliant.projects.fields import (
    AnyJSON,
    Boolean,
    Identifier,
    Integer,
    List,
    Number,
    OwnId,
    Shape,
    Text,
    Timestamp,
)
from reliant.projects.paging import PageQuery, PaginationSerializer
from reliant.projects.quick import QuickSerializer
from schemas import log
from schemas.models import CallKind, Execution, Status

MAX_MODEL_CHARS = 200
_DEFINITION = "A JSON Schema: draft 4, 6, 7, 2019-09 or, by default, 2020-12."

# Some clients spell these in camel case.
CAMEL_CASE = {
    "systemPrompt": "system_prompt",
    "safeFallback": "safe_fallback",
    "fallbackProviders": "fallback_providers",
    "qualityCriteria": "quality_criteria",
}


class ModelSpec(Text):
    """`provider` or `provider:model`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(max_length=MAX_MODEL_CHARS, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        spec = super().to_internal_value(data)
        try:
            llm.parse_model(spec)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return spec


class ExampleSerializer(Shape):
    input = Text()
    output = AnyJSON(allow_null=True)


class SchemaChanges(Shape):
    """Null clears a field, but leaves a memory setting as it is."""

    ignored: tuple[str, ...] = ignored.SCHEMA_CHANGES

    name = Text(max_length=200, required=False)
    description = Text(max_length=10_000, required=False, allow_null=True, allow_blank=True)
    definition = AnyJSON(required=False, help_text=_DEFINITION)
    system_prompt = Text(max_length=200_000, required=False, allow_null=True, allow_blank=True)
    examples = List(child=ExampleSerializer(), max_length=100, required=False, allow_null=True)
    safe_fallback = AnyJSON(
        required=False, allow_null=True, help_text="Must satisfy the definition."
    )
    fallback_providers = List(
        child=ModelSpec(help_text="provider or provider:model"),
        max_length=10,
        required=False,
        allow_null=True,
    )
    quality_criteria = Text(max_length=20_000, required=False, allow_null=True, allow_blank=True)
    quality_threshold = Number(min_value=0, max_value=1, required=False, allow_null=True)
    memory_enabled = Boolean(required=False, allow_null=True)
    memory_window = Integer(
        min_value=1, max_value=settings.MAX_MEMORY_WINDOW, required=False, allow_null=True
    )
    memory_recall = Boolean(required=False, allow_null=True)
    memory_profile = Boolean(
        required=False,
        allow_null=True,
        help_text="Calls with memory also read the person's profile, and are learned into it.",
    )
    is_active = Boolean(required=False, help_text="Only true, as a reply has it.")

    def validate_is_active(self, is_active: bool) -> bool:
        if not is_active:
            raise serializers.ValidationError("Deactivate a schema with DELETE /schemas/{id}.")
        return is_active

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict):
            data = dict(data)
            for name in CAMEL_CASE.keys() & data.keys():
                data.setdefault(CAMEL_CASE[name], data.pop(name))
        return super().to_internal_value(data)


class NewSchema(SchemaChanges):
    ignored = ignored.NEW_SCHEMA

    id = OwnId(required=False, allow_null=True)
    name = Text(max_length=200)
    slug = serializers.RegexField(
        r"^[a-z0-9_-]{1,100}$",
        required=False,
        error_messages={"invalid": "Use 1 to 100 lower-case letters, digits, '-' or '_'."},
        help_text="Made from the name if left out.",
    )
    definition = AnyJSON(help_text=_DEFINITION)


class TextOrNull(serializers.CharField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_null=True, **kwargs)

    def to_representation(self, value: str) -> Any:
        return value or None


class SchemaSerializer(serializers.Serializer[Any]):
    id = serializers.CharField(source="public_id")
    name = serializers.CharField()
    slug = serializers.CharField(source="schema.slug")
    version = serializers.IntegerField(source="number")
    description = TextOrNull()
    definition = AnyJSON()
    safe_fallback = AnyJSON(allow_null=True)
    system_prompt = TextOrNull()
    examples = ExampleSerializer(many=True)
    fallback_providers = serializers.ListField(child=serializers.CharField())
    fallbackProviders = serializers.ListField(
        child=serializers.CharField(), source="fallback_providers"
    )
    quality_criteria = TextOrNull()
    qualityCriteria = TextOrNull(source="quality_criteria")
    quality_threshold = serializers.FloatField()
    memory_enabled = serializers.BooleanField(source="schema.memory_enabled")
    memory_window = serializers.IntegerField(source="schema.memory_window")
    memory_recall = serializers.BooleanField(source="schema.memory_recall")
    memory_profile = serializers.BooleanField(source="schema.memory_profile")
    is_active = serializers.BooleanField(source="schema.is_active")
    created_at = Timestamp()


class SchemaList(serializers.Serializer[Any]):
    schemas = SchemaSerializer(many=True)


class VersionList(serializers.Serializer[Any]):
    versions = SchemaSerializer(many=True)


class ExecutionQuery(PageQuery):
    kind = serializers.ChoiceField(
        [*CallKind.values, "all"],
        default="execute",
        help_text="reply is a PAL's, and relay is /v1.",
    )
    status = Text(required=False, help_text=f"{', '.join(Status.values)}, in either letter case.")
    schema_id = Text(required=False, help_text="A version's id, or a slug.")
    end_user_id = Identifier(required=False)

    def validate_status(self, status: str) -> str:
        if status.upper() not in Status.values:
            raise serializers.ValidationError(f"Must be one of {', '.join(Status.values)}.")
        return status.upper()


class AttemptSerializer(QuickSerializer):
    attempt = serializers.IntegerField()
    provider = serializers.CharField()
    model = serializers.CharField()
    outcome = serializers.CharField()
    errors = serializers.ListField(child=serializers.CharField(), allow_null=True)  # type: ignore[assignment]
    reply = serializers.CharField(allow_null=True)
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cache_read_tokens = serializers.IntegerField(help_text="Part of the input tokens.")
    cache_write_tokens = serializers.IntegerField(help_text="Part of the input tokens.")
    tokens_used = serializers.IntegerField()
    latency_ms = serializers.IntegerField()
    quality_score = serializers.FloatField(allow_null=True)


class MemoryShownSerializer(QuickSerializer):
    injected = serializers.ListField(child=serializers.CharField(), help_text="The window's turns.")
    recalled = serializers.ListField(child=serializers.CharField(), help_text="Older turns shown.")
    omitted = serializers.IntegerField()


class ExecutionSerializer(QuickSerializer):
    """The prompt, the output and the errors are null once the content has been cleared."""

    id = serializers.CharField()
    kind = serializers.ChoiceField(
        CallKind.values, help_text="Only execute has a schema or content."
    )
    schema_id = serializers.CharField(allow_null=True)
    schema_name = serializers.CharField(allow_null=True)
    schema_slug = serializers.CharField(allow_null=True)
    schema_version = serializers.IntegerField(allow_null=True)
    provider = serializers.CharField()
    model = serializers.CharField()
    status = serializers.ChoiceField(Status.values)
    attempts = serializers.IntegerField()
    latency_ms = serializers.IntegerField()
    tokens_used = serializers.IntegerField()
    quality_score = serializers.FloatField(allow_null=True)
    input_prompt = serializers.CharField(allow_null=True)
    output = AnyJSON(allow_null=True)
    validation_errors = serializers.ListField(child=serializers.CharField(), allow_null=True)
    retry_log = AttemptSerializer(many=True)
    error_message = serializers.CharField(allow_null=True)
    conversation_id = serializers.CharField(allow_null=True)
    memory = MemoryShownSerializer(allow_null=True)
    created_at = Timestamp()

    def to_representation(self, instance: Execution) -> dict[str, Any]:
        content, version = instance.content or {}, instance.version
        attempts = log.attempts_of(instance)
        return super().to_representation(
            {
                **vars(instance),
                "schema_id": version and version.public_id,
                "schema_name": version and version.name,
                "schema_slug": version and version.schema.slug,
                "schema_version": version and version.number,
                "tokens_used": instance.input_tokens + instance.output_tokens,
                "input_prompt": content.get("prompt"),
                "output": content.get("output"),
                "validation_errors": attempts[-1]["errors"] or None,
                "retry_log": attempts,
                "error_message": content.get("reason"),
            }
        )


class ExecutionList(serializers.Serializer[Any]):
    executions = ExecutionSerializer(many=True)
    pagination = PaginationSerializer()
