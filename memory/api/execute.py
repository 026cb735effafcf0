from functools import partial
from typing import Any

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory.execute import Call, Executed, Prepared, execute, prepare
from memory.models import ConversationThread
from reliant import llm
from reliant.idempotency.claims import Claim, once
from reliant.projects import ignored
from reliant.projects.api import ProjectView, takes
from reliant.projects.fields import (
    Boolean,
    Fields,
    Identifier,
    Integer,
    Number,
    Shape,
    Text,
)
from reliant.projects.permissions import Permission, needs
from schemas.attempts import DEFAULT_ATTEMPTS, Options
from schemas.models import Status
from schemas.serializers import MAX_MODEL_CHARS


class CallOptions(Shape):
    ignored: tuple[str, ...] = ignored.CALL_OPTIONS

    memory = Boolean(required=False, allow_null=True, help_text="Overrides the schema's setting.")
    recall = Boolean(required=False, allow_null=True, help_text="Overrides the schema's setting.")
    max_retries = Integer(
        min_value=1,
        max_value=10,
        required=False,
        allow_null=True,
        help_text="Attempts for each provider, the first included. 3 by default.",
    )
    temperature = Number(min_value=0, max_value=2, required=False, allow_null=True)
    max_tokens = Integer(min_value=1, max_value=1_000_000, required=False, allow_null=True)
    reasoning_effort = serializers.ChoiceField(
        llm.REASONING_EFFORTS,
        required=False,
        allow_null=True,
        error_messages={"invalid_choice": f"Must be one of {', '.join(llm.REASONING_EFFORTS)}."},
        help_text="How much the model thinks, which counts towards max_tokens.",
    )

    def to_internal_value(self, data: Any) -> Any:
        # PHP writes an empty array of options as a list.
        return super().to_internal_value({} if data == [] else data)


class CallFields(Shape):
    """Everything about a call but its prompt."""

    ignored = ignored.CALL
    unsupported = {"contract_id": "Contracts are not supported. Put their rules in the schema."}
    advice = {
        "system_prompt": "Set it on the schema, with PUT /schemas/{id}.",
        "conversation_id": "A thread is named by end_user_id and external_id.",
    }

    schema_id = Identifier(help_text="A version's id, or the slug for the latest.")
    provider = serializers.ChoiceField(
        llm.PROVIDERS,
        error_messages={"invalid_choice": f"Must be one of {', '.join(llm.PROVIDERS)}."},
    )
    model = Text(max_length=MAX_MODEL_CHARS)
    end_user_id = Identifier(required=False, allow_null=True)
    external_id = Identifier(required=False, allow_null=True, allow_blank=True)
    options = CallOptions(required=False, allow_null=True)


class ExecuteRequest(CallFields):
    prompt = Text()


def build_call(project_id: int, fields: dict[str, Any], prompt: str) -> Call:
    options = fields.get("options") or {}
    return Call(
        project_id=project_id,
        schema_id=fields["schema_id"],
        prompt=prompt,
        model=llm.ModelRef(fields["provider"], fields["model"]),
        end_user_id=fields.get("end_user_id"),
        external_id=fields.get("external_id") or "",
        memory=options.get("memory"),
        recall=options.get("recall"),
        options=Options(
            options.get("max_retries") or DEFAULT_ATTEMPTS,
            options.get("temperature"),
            options.get("max_tokens"),
            options.get("reasoning_effort"),
        ),
    )


def prepare_for(call: Call, claim: Claim | None) -> Prepared:
    prepared = prepare(call)
    if claim:
        thread, claim.keeps_reply = prepared.conversation_id, bool(prepared.logs_content)
        claim.belongs_to(prepared.call.person, thread)
        # A thread that was deleted a moment ago could not yet find this claim.
        intact = thread is None or ConversationThread.objects.filter(pk=thread).exists()
        claim.keeps_reply &= intact
    return prepared


def reply(executed: Executed) -> dict[str, Any]:
    result, status, model = executed.result, executed.status, executed.model
    metadata: dict[str, Any] = {
        "execution_id": executed.id,
        "schema_version": executed.version.number,
        "attempts": len(result.attempts),
        "latency_ms": executed.latency_ms,
        "tokens_used": result.tokens,
        "provider": model.provider,
        "model": model.name,
        "original_provider": executed.call.model.provider,
        "original_model": executed.call.model.name,
        "quality_score": executed.quality_score,
    }
    body = {
        "success": status == Status.SUCCESS,
        "status": status.value,
        "output": executed.output,
        "fallback_used": result.used_fallback,
        "metadata": metadata,
    }
    if status != Status.SUCCESS:
        body["error_message"] = result.reason
        body["validation_errors"] = result.attempts[-1].errors or None
    if executed.conversation_id:
        body["conversation_id"] = metadata["conversation_id"] = executed.conversation_id
    if executed.masked:
        metadata["masked"] = executed.masked
    if executed.opted_out:
        metadata["opted_out"] = True
    if executed.shown:
        metadata["memory"] = {
            "injected": len(executed.shown["injected"]),
            "omitted": executed.shown["omitted"],
            "stored": executed.stored,
            "truncated": executed.truncated,
        }
        if executed.recall_on:
            metadata["memory"]["recalled"] = len(executed.shown["recalled"])
    return body


def _response(executed: Executed) -> Response:
    body = reply(executed)
    return Response(body, status=200 if body["success"] else 207)


def _keep_reply(claim: Claim, executed: Executed) -> None:
    claim.seals_reply = bool(executed.masked)
    claim.answer(_response(executed))


class ExecuteView(ProjectView):
    @needs(Permission.CALL_MODELS)
    @takes(body=ExecuteRequest)
    def post(self, request: Request, body: Fields) -> HttpResponseBase:
        """Call a model and return JSON that satisfies the schema. 207 for FALLBACK and FAILED."""
        call = build_call(self.project_id, body, body["prompt"])

        def answer(claim: Claim | None) -> Response:
            if claim is None:
                return _response(execute(call))
            pinned = prepare_for(call, claim).call
            return _response(execute(pinned, partial(_keep_reply, claim)))

        return once(request, self.project_id, answer)
