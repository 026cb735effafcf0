"""The execute view builds its reply without a serializer, for speed, so its shape is given here."""

from typing import Any

from rest_framework import serializers

from memory.api.batch import BatchReply, BatchRequest
from memory.api.execute import ExecuteRequest
from reliant.projects.fields import AnyJSON, Masked
from reliant.reference.route import DELETED, Reply, Route, Subject
from reliant.reference.samples import BY_NAME, END_USER, JOAO, PROMPT, THREAD
from schemas.models import Status
from schemas.serializers import ExecutionList, ExecutionQuery, ExecutionSerializer


class MemoryReport(serializers.Serializer[Any]):
    injected = serializers.IntegerField(help_text="Turns that the model was shown.")
    omitted = serializers.IntegerField(help_text="Turns of the window that did not fit.")
    stored = serializers.BooleanField(help_text="This call became a turn.")
    truncated = serializers.BooleanField(help_text="The stored turn was cut. The reply never is.")
    recalled = serializers.IntegerField(required=False, help_text="With recall: older turns shown.")


class CallMetadata(serializers.Serializer[Any]):
    execution_id = serializers.CharField()
    schema_version = serializers.IntegerField()
    attempts = serializers.IntegerField(help_text="Across all providers.")
    latency_ms = serializers.IntegerField()
    tokens_used = serializers.IntegerField(help_text="Of every attempt.")
    provider = serializers.CharField(help_text="The one that answered.")
    model = serializers.CharField()
    original_provider = serializers.CharField(help_text="The one that was asked for.")
    original_model = serializers.CharField()
    quality_score = serializers.FloatField(allow_null=True, help_text="With quality_criteria.")
    conversation_id = serializers.CharField(required=False)
    memory = MemoryReport(required=False, help_text="When memory is active.")
    masked = Masked()
    opted_out = serializers.BooleanField(required=False, help_text="They turned memory off.")


class ExecuteReply(serializers.Serializer[Any]):
    success = serializers.BooleanField(help_text="The status is SUCCESS.")
    status = serializers.ChoiceField(Status.values)
    output = AnyJSON(allow_null=True, help_text="Satisfies the schema. Null when FAILED.")
    fallback_used = serializers.BooleanField(help_text="A fallback provider gave the output.")
    metadata = CallMetadata()
    conversation_id = serializers.CharField(required=False, help_text="The thread, with memory.")
    error_message = serializers.CharField(required=False, help_text="Why this is a 207.")
    validation_errors = serializers.ListField(
        child=serializers.CharField(), required=False, allow_null=True
    )


_CALL = {name: BY_NAME[name] for name in ("schema_id", "provider", "model")}
_FIRST = {"prompt": PROMPT, **_CALL, "end_user_id": END_USER}
_METADATA = {name: BY_NAME[name] for name in CallMetadata().fields.keys() & BY_NAME.keys()}
_SUCCESS: dict[str, Any] = {
    "success": True,
    "status": "SUCCESS",
    "output": JOAO,
    "fallback_used": False,
    "conversation_id": THREAD,
    "metadata": {
        **dict(sorted(_METADATA.items())),
        "quality_score": None,
        "memory": {"injected": 0, "omitted": 0, "stored": True, "truncated": False},
    },
}
_MISSING = "/phone: this required property is missing"
_FAILED = {
    **_SUCCESS,
    "success": False,
    "status": "FAILED",
    "output": None,
    "error_message": f"anthropic:{BY_NAME['model']} gave no valid output in 3 attempts (invalid): "
    f"{_MISSING}.",
    "validation_errors": [_MISSING],
    "metadata": {
        **_SUCCESS["metadata"],
        "attempts": 3,
        "memory": {**_SUCCESS["metadata"]["memory"], "stored": False},
    },
}
_REFUSED = {400: "The provider is not configured.", 404: "There is no such schema."}

EXECUTE = Subject(
    "Execute",
    "Call a model until its output satisfies the schema, and read the log of those calls.",
    [
        Route(
            "POST /execute",
            "execute",
            {
                200: Reply("The requested model gave a valid output.", ExecuteReply, _SUCCESS),
                207: Reply(
                    "`FALLBACK`: the output is a fallback provider's, or the safe fallback. "
                    "`FAILED`: there is none. Neither is stored in memory.",
                    ExecuteReply,
                    _FAILED,
                ),
                **_REFUSED,
            },
            body=ExecuteRequest,
            examples={
                "First turn": _FIRST,
                "Second turn": {**_FIRST, "prompt": "My phone is (11) 99999-8888"},
                "A separate thread": {**_FIRST, "external_id": "ticket-42"},
                "Without memory": {**_FIRST, "options": {"memory": False, "max_retries": 2}},
            },
            idempotent=True,
            note="Memory is active when there is an `end_user_id`, and the schema has "
            "`memory_enabled` or `options.memory` is true. The thread's latest turns are then put "
            "before the prompt, and a `SUCCESS` is stored as the next turn. Send `end_user_id` "
            "even without memory: it is how the call is erased.",
        ),
        Route(
            "POST /execute-batch",
            "execute_batch",
            {200: BatchReply, **_REFUSED},
            body=BatchRequest,
            examples={
                "Two prompts": {
                    "prompts": ["Ana, ana@example.com", "Ben, 555 0101"],
                    **_CALL,
                    "options": {"concurrency": 2},
                }
            },
            idempotent=True,
        ),
        Route("GET /executions", "list_executions", {200: ExecutionList}, query=ExecutionQuery),
        Route("GET /executions/{execution_id}", "get_execution", {200: ExecutionSerializer}),
        Route(
            "DELETE /executions/{execution_id}/content",
            "delete_execution_content",
            DELETED,
            note="Its counts stay. So does its turn, if memory stored one: deleting the turn "
            "removes both.",
        ),
    ],
)
