import time
from collections import Counter
from dataclasses import replace
from typing import Any

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory.api.execute import CallFields, CallOptions, build_call, prepare_for, reply
from memory.batch import DEFAULT_CONCURRENCY, MAX_CONCURRENCY, MAX_PROMPTS, execute_batch
from memory.execute import Call, Executed, prepare
from reliant.idempotency.claims import Claim, gone, once
from reliant.idempotency.parts import Parts
from reliant.projects import ignored
from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import Refusal
from reliant.projects.fields import (
    AnyJSON,
    Fields,
    Integer,
    List,
    Text,
    present,
)
from reliant.projects.permissions import Permission, needs
from schemas.models import Status


class BatchOptions(CallOptions):
    ignored = ignored.BATCH_OPTIONS

    concurrency = Integer(
        min_value=1,
        required=False,
        allow_null=True,
        help_text=f"{DEFAULT_CONCURRENCY} by default, capped at {MAX_CONCURRENCY}. "
        "With memory active, items run one at a time.",
    )


class BatchRequest(CallFields):
    prompts = List(child=Text(), min_length=1, max_length=MAX_PROMPTS)
    options = BatchOptions(required=False, allow_null=True)


class BatchItem(serializers.Serializer[Any]):
    index = serializers.IntegerField()
    success = serializers.BooleanField()
    status = serializers.ChoiceField(Status.values)
    output = AnyJSON(allow_null=True)
    fallback_used = serializers.BooleanField()
    metadata = serializers.DictField(help_text="As on /execute. With `error`: provider and model.")
    conversation_id = serializers.CharField(required=False)
    error_message = serializers.CharField(required=False)
    validation_errors = serializers.ListField(child=serializers.CharField(), required=False)
    error = serializers.CharField(required=False, help_text="Why the item could not be run.")


class BatchSummary(serializers.Serializer[Any]):
    success = serializers.IntegerField()
    fallback = serializers.IntegerField()
    failed = serializers.IntegerField()
    success_rate = serializers.FloatField(help_text="0 to 100.")
    total_tokens = serializers.IntegerField()
    total_latency_ms = serializers.IntegerField(help_text="How long the whole batch took.")
    avg_latency_ms = serializers.IntegerField(help_text="The mean of the items' own latencies.")


class BatchReply(serializers.Serializer[Any]):
    success = serializers.BooleanField(help_text="No item is FAILED.")
    total = serializers.IntegerField()
    summary = BatchSummary()
    results = BatchItem(many=True)


def _item(call: Call, result: Executed | Refusal) -> dict[str, Any]:
    if isinstance(result, Refusal):
        return {
            "success": False,
            "status": Status.FAILED.value,
            "output": None,
            "fallback_used": False,
            "error": f"{result.error}: {result.message}",
            "metadata": {"provider": call.model.provider, "model": call.model.name},
        }
    item = reply(result)
    if item["success"]:
        item["metadata"]["cost_optimized"] = False
    return item


def _summary(items: list[dict[str, Any]], seconds: float) -> dict[str, Any]:
    statuses = Counter(item["status"] for item in items)
    ran = [item["metadata"] for item in items if "error" not in item]
    return {
        **{status.lower(): statuses[status] for status in Status.values},
        "success_rate": round(100 * statuses[Status.SUCCESS] / len(items), 1),
        "total_tokens": sum(each["tokens_used"] for each in ran),
        "total_latency_ms": round(seconds * 1000),
        "avg_latency_ms": round(sum(each["latency_ms"] for each in ran) / max(len(ran), 1)),
    }


def _response(items: dict[int, dict[str, Any]], started: float) -> Response:
    results = [{"index": index, **items[index]} for index in sorted(items)]
    summary = _summary(results, time.monotonic() - started)
    body = {
        "success": not summary["failed"],
        "total": len(results),
        "summary": summary,
        "results": results,
    }
    return Response(present(BatchReply, body))


def _answer(call: Call, prompts: list[str], concurrency: int) -> Response:
    started = time.monotonic()
    results = execute_batch(prepare(call), dict(enumerate(prompts)), concurrency)
    return _response({index: _item(call, result) for index, result in results.items()}, started)


def _answer_once(call: Call, prompts: list[str], concurrency: int, claim: Claim) -> Response:
    """Run only the items that no earlier try with this key has finished."""
    started = time.monotonic()
    parts = Parts(claim, len(prompts))
    earlier_thread = claim.conversation_id
    prepared = prepare_for(replace(call, person=claim.person), claim)
    all_kept = None not in parts.finished.values()
    # A reply is tied to one thread, so one with the items of two could outlive a deletion.
    claim.keeps_reply &= all_kept and earlier_thread in (None, prepared.conversation_id)
    claim.seals_reply = all_kept and any("masked" in i["metadata"] for i in parts.finished.values())

    def finish(index: int, executed: Executed) -> None:
        if executed.masked:
            claim.seals_reply = True
        parts.finish(index, _item(call, executed), executed.arrived_at)

    left = {index: prompt for index, prompt in enumerate(prompts) if index not in parts.finished}
    results = execute_batch(prepared, left, concurrency, finish)
    if not all_kept:
        parts.answer(Response())
        raise gone()
    for result in results.values():
        # An outage is no result to keep. The finished items wait for the repeat.
        if isinstance(result, Refusal) and result.status == 503 and claim.keeps_reply:
            raise result
    items = {index: _item(call, result) for index, result in results.items()}
    response = _response(parts.finished | items, started)
    parts.answer(response)
    return response


class BatchView(ProjectView):
    @needs(Permission.CALL_MODELS)
    @takes(body=BatchRequest)
    def post(self, request: Request, body: Fields) -> HttpResponseBase:
        """Run up to 100 prompts against one schema. 200 whatever became of the items."""
        concurrency = (body.get("options") or {}).get("concurrency") or DEFAULT_CONCURRENCY
        batch = build_call(self.project_id, body, ""), body["prompts"], concurrency

        def answer(claim: Claim | None) -> Response:
            return _answer_once(*batch, claim) if claim else _answer(*batch)

        return once(request, self.project_id, answer)
