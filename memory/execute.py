"""One call: load the history, build the prompt, generate a valid output, record it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from memory import queries
from memory.loading import load
from memory.prompt import Memory, Prompt
from memory.queries import Scope
from memory.recorder import record, validated_turn
from memory.search.turns import ThreadState, prepare_turns
from reliant import llm
from reliant.lib import sql
from reliant.lib.ids import new_id
from reliant.lib.masking import Masker
from reliant.projects import limits
from reliant.projects.allowed_models import allowed_among, check_allowed
from reliant.projects.errors import Invalid, NotFound
from reliant.projects.people import ensure_person
from reliant.webhooks.deliveries import announce_execution
from schemas import log
from schemas.attempts import Options, Result, generate
from schemas.models import CallKind, SchemaVersion, Status
from schemas.task import compiled


@dataclass(slots=True)
class Call:
    project_id: int
    schema_id: str
    prompt: str
    model: llm.ModelRef
    end_user_id: str | None = None
    external_id: str = ""
    # None leaves each to the schema's setting.
    memory: bool | None = None
    recall: bool | None = None
    options: Options = field(default_factory=Options)
    # Set by a caller that resolved the person earlier, so that an erasure since then holds.
    person: int | None = None


@dataclass(slots=True)
class Executed:
    id: str
    call: Call
    version: SchemaVersion
    result: Result
    arrived_at: datetime
    latency_ms: int
    conversation_id: str | None
    # None when memory was not active.
    shown: log.MemoryShown | None
    stored: bool = False
    truncated: bool = False
    recall_on: bool = False
    opted_out: bool = False
    # How many secrets of each kind were kept out of what was stored.
    masked: dict[str, int] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        if self.result.answer:
            return Status.FALLBACK if self.result.used_fallback else Status.SUCCESS
        return Status.FAILED if self.version.safe_fallback is None else Status.FALLBACK

    @property
    def event(self) -> str:
        return f"execution.{self.status.lower()}"

    @property
    def output(self) -> Any:
        return self.result.answer.value if self.result.answer else self.version.safe_fallback

    @property
    def model(self) -> llm.ModelRef:
        """The model that answered or, if none did, the one that was asked for."""
        answer = self.result.answer
        return llm.ModelRef(answer.provider, answer.model) if answer else self.call.model

    @property
    def quality_score(self) -> float | None:
        return self.result.answer.quality_score if self.result.answer else None


def execute(call: Call, on_record: Callable[[Executed], object] | None = None) -> Executed:
    """Run a call. When this returns, its execution and any turn are committed.

    What `on_record` writes is committed with them, and if it raises, nothing is.
    """
    with limits.model_calls(call.project_id, call.model, len(call.prompt)) as places:
        return execute_admitted(call, places, on_record)


def execute_admitted(
    call: Call, places: limits.Places, on_record: Callable[[Executed], object] | None
) -> Executed:
    arrived_at, started = timezone.now(), time.monotonic()
    scope, remembers = _find_scope(call)
    places.grow(len(call.prompt) + sum(len(t.input) + len(t.output) for t in scope.window))
    recall_on = remembers and bool(scope.memory_recall if call.recall is None else call.recall)
    memory = load_for(scope, call.prompt, recall=recall_on) if scope.thread else Memory()
    version, task = compiled(scope.version_pk)
    prompt = Prompt(memory, call.prompt)
    models = [str(call.model), *allowed_among(scope.allowed_models, version.fallback_providers)]
    result = generate(task, prompt.render, models, call.options)
    executed = Executed(
        id=new_id(),
        call=call,
        version=version,
        result=result,
        arrived_at=arrived_at,
        latency_ms=round((time.monotonic() - started) * 1000),
        conversation_id=scope.thread,
        shown=prompt.shown(result.level) if remembers else None,
        recall_on=recall_on,
        opted_out=bool(scope.opted_out),
    )
    announces = scope.webhook_events and executed.event in scope.webhook_events.split()
    if announces or on_record:
        with sql.atomic():
            _record(executed, scope)
            if announces:
                _announce(executed)
            if on_record:
                on_record(executed)
    else:
        _record(executed, scope)
    if recall_on and executed.stored and scope.thread:
        prepare_turns(scope.thread)
    return executed


def load_for(scope: Scope, said: str, *, recall: bool) -> Memory:
    thread = ThreadState(scope.thread or "", scope.revision, scope.turn_count)
    return load(said, thread, window=scope.window, recall=recall, buckets=scope.buckets)


class Prepared(NamedTuple):
    call: Call
    conversation_id: str | None
    remembers: bool
    logs_content: bool


def prepare(call: Call) -> Prepared:
    """Refuse a call that cannot run, and pin it to its person, for work that comes before it."""
    scope, remembers = _find_scope(call)
    return Prepared(replace(call, person=scope.person), scope.thread, remembers, scope.logs_content)


def _find_scope(call: Call) -> tuple[Scope, bool]:
    """The scope, with its person and thread made if need be, and whether memory is active."""
    scope = queries.read_scope(
        call.project_id, call.schema_id, call.end_user_id, call.external_id, call.memory
    )
    if scope is None:
        raise NotFound("Schema")
    check_allowed(scope.allowed_models, call.model)
    try:
        llm.check_configured(call.model)
    except llm.ProviderError as error:
        raise Invalid("provider", str(error), error="Provider not configured") from None
    if call.end_user_id is None or scope.opted_out:
        return scope, False
    if call.person is not None and call.person != scope.person:
        # They were erased; whoever has the identifier now is someone else.
        scope.person, scope.thread, scope.window, scope.buckets = call.person, None, [], []
    # The rows exist before the model is called, so that an erasure meanwhile can be noticed.
    if scope.person is None:
        scope.person = ensure_person(call.project_id, call.end_user_id)
    remembers = bool(scope.memory_enabled if call.memory is None else call.memory)
    if remembers and scope.thread is None:
        thread = queries.open_thread(
            call.project_id, scope.person, call.external_id, scope.schema_pk
        )
        scope.thread = thread.id if thread else None
    return scope, remembers


def _announce(executed: Executed) -> None:
    facts = {
        "execution_id": executed.id,
        "schema_id": executed.version.public_id,
        "provider": executed.model.provider,
        "model": executed.model.name,
        "attempts": len(executed.result.attempts),
        "latency_ms": executed.latency_ms,
        "status": executed.status.value,
    }
    announce_execution(executed.call.project_id, executed.event, facts)


def _record(executed: Executed, scope: Scope) -> None:
    call, result, status = executed.call, executed.result, executed.status
    stores = executed.shown is not None and status == Status.SUCCESS
    masker = Masker(scope.masked_kinds)
    turn = validated_turn(call.prompt, executed.output, masker) if stores else None
    if turn and scope.memory_profile:
        turn = turn._replace(for_profile=True)
    reason = None if status == Status.SUCCESS else result.reason
    content = None
    if scope.logs_content:
        content = log.content(call.prompt, executed.output, reason, result.attempts, masker)
    executed.masked = masker.counts
    entry = log.Entry(
        id=executed.id,
        kind=CallKind.EXECUTE,
        project_id=call.project_id,
        version_pk=scope.version_pk,
        person=scope.person,
        thread=scope.thread,
        arrived_at=executed.arrived_at,
        latency_ms=executed.latency_ms,
        status=status,
        model=executed.model,
        attempts=result.attempts,
        quality_score=executed.quality_score,
        content=content,
        memory=executed.shown,
    )
    executed.stored = record(entry, turn, executed.arrived_at)
    executed.truncated = bool(executed.stored and turn and turn.truncated)
