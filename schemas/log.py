"""What an execution's columns hold, and the queries that read and clear the log."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NotRequired, TypedDict

from django.db.models import QuerySet
from django.utils import timezone

from reliant import llm
from reliant.idempotency import replies
from reliant.lib import jsontext, sql
from reliant.lib.ids import new_id
from reliant.lib.masking import Masker
from reliant.projects.people import lock_people
from schemas.attempts import VALID, Attempt
from schemas.causes import cause_of
from schemas.metrics.prices import Tokens
from schemas.models import CallKind, Execution, Status


class AttemptCounts(TypedDict):
    """An item of `attempt_log`. Impersonal, so it is kept."""

    provider: str
    model: str
    outcome: str
    input_tokens: int
    output_tokens: int
    # Missing from attempts that were logged before these were counted.
    cache_read_tokens: int
    cache_write_tokens: int
    latency_ms: int
    quality_score: float | None
    # Why it failed, for the kinds of call that have no `content`.
    cause: NotRequired[str]


class Content(TypedDict):
    """`content`. The lists have an item for each attempt; a reply is kept only if rejected."""

    prompt: str
    output: Any
    reason: str | None
    errors: list[list[str]]
    replies: list[str | None]


class MemoryShown(TypedDict):
    """`memory`: ids of turns, never their text."""

    injected: list[int]
    recalled: list[int]
    omitted: int


def attempt_counts(attempt: Attempt, kind: CallKind) -> AttemptCounts:
    counts: AttemptCounts = {
        "provider": attempt.provider,
        "model": attempt.model,
        "outcome": attempt.outcome,
        "input_tokens": attempt.input_tokens,
        "output_tokens": attempt.output_tokens,
        "cache_read_tokens": attempt.cache_read_tokens,
        "cache_write_tokens": attempt.cache_write_tokens,
        "latency_ms": attempt.latency_ms,
        "quality_score": attempt.quality_score,
    }
    if attempt.outcome != VALID and kind != CallKind.EXECUTE:
        counts["cause"] = cause_of(attempt)
    return counts


def content(
    prompt: str, output: Any, reason: str | None, attempts: list[Attempt], masker: Masker
) -> Content:
    errors = [attempt.errors for attempt in attempts]
    replies = [None if each.outcome == VALID else each.reply or None for each in attempts]
    prompt, output, replies, errors, reason = masker.value(
        [prompt, output, replies, errors, reason]
    )
    return Content(prompt=prompt, output=output, reason=reason, errors=errors, replies=replies)


# The columns that say nothing of anyone.
COUNTS = (
    *("id", "kind", "project_id", "version_id", "created_at", "status", "provider", "model"),
    *("attempts", "attempt_log", "latency_ms", "quality_score", *Tokens._fields),
)


@dataclass(slots=True, kw_only=True)
class Entry:
    """A call to a model that has ended, for `memory.recorder` to log."""

    id: str = field(default_factory=new_id)
    kind: CallKind
    project_id: int
    version_pk: str | None = None
    person: int | None
    thread: str | None
    arrived_at: datetime
    # None is until now.
    latency_ms: int | None = None
    status: Status
    model: llm.ModelRef
    attempts: list[Attempt]
    quality_score: float | None = None
    content: Content | None = None
    memory: MemoryShown | None = None

    def columns(self) -> dict[str, Any]:
        """`COUNTS`, `content` and `memory`."""
        counts: list[Any] = [attempt_counts(attempt, self.kind) for attempt in self.attempts]
        latency_ms = self.latency_ms
        if latency_ms is None:
            latency_ms = max(0, (timezone.now() - self.arrived_at) // timedelta(milliseconds=1))
        return {
            "id": self.id,
            "kind": self.kind.value,
            "project_id": self.project_id,
            "version_id": self.version_pk,
            "created_at": self.arrived_at,
            "status": self.status.value,
            "provider": self.model.provider,
            "model": self.model.name,
            "attempts": len(counts),
            "attempt_log": jsontext.dumps(counts),
            "latency_ms": latency_ms,
            "quality_score": self.quality_score,
            **{name: sum([each[name] for each in counts]) for name in Tokens._fields},
            "content": self.content and jsontext.dumps(self.content),
            "memory": self.memory and jsontext.dumps(self.memory),
        }


def attempts_of(execution: Execution) -> list[dict[str, Any]]:
    """Every attempt, with its errors and rejected reply unless the content was cleared."""
    kept: Content | None = execution.content
    return [
        {
            "cache_read_tokens": 0,
            "cache_write_tokens": 0,
            **counts,
            "attempt": index + 1,
            "tokens_used": counts["input_tokens"] + counts["output_tokens"],
            "errors": kept["errors"][index] if kept else counts.get("cause") and [counts["cause"]],
            "reply": kept["replies"][index] if kept else None,
        }
        for index, counts in enumerate(execution.attempt_log)
    ]


def clear_content(executions: QuerySet[Execution]) -> int:
    return executions.filter(content__isnull=False).update(content=None)


def delete_content(execution: Execution) -> None:
    """Also the reply that its Idempotency-Key would replay. Its counts and its turn stay."""
    with sql.atomic():
        # An erasure that is under way takes all of it.
        if not lock_people([execution.end_user_id]):
            return
        clear_content(Execution.objects.filter(pk=execution.pk))
        replies.forget_execution(execution.project_id, execution.end_user_id, execution.pk)
