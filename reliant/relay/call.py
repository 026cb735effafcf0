"""One relayed call: check it, add the memory, pass it on, and record it."""

from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any

from django.utils import timezone

from memory import chats
from memory.recorder import record
from reliant import llm
from reliant.lib import sql
from reliant.llm import failures, wire
from reliant.llm.request import BLAMED_BY
from reliant.projects import limits
from reliant.projects.allowed_models import check_allowed
from reliant.projects.api import as_refusal
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.keys import Caller
from reliant.relay import embedded, layout, passing, stored, upstream
from reliant.relay.dialect import Answer, Dialect, Json, objects
from reliant.relay.remembering import Remembering
from reliant.relay.speakers import Speaker
from reliant.relay.upstream import Failure
from schemas import log
from schemas.attempts import VALID, Attempt
from schemas.models import CallKind, Status


class Call:
    def __init__(self, dialect: Dialect, caller: Caller, body: Json, held: ExitStack) -> None:
        """Refuses a request that may not be passed on. `held` closes when the reply is sent."""
        self._dialect, self._body, self._held = dialect, body, held
        self._project_id, self._arrived_at = caller.project_id, timezone.now()
        self._model = upstream.choose_model(dialect, body.get("model"), caller.allowed_models)
        body["model"] = self._model.name
        for tool in [*objects(body.get("tools")), *objects(body.get("fallbacks"))]:
            # These call a further model of the same provider.
            if isinstance(name := tool.get("model"), str):
                check_allowed(caller.allowed_models, llm.ModelRef(self._model.provider, name))
        if body.get("stream") not in (None, True, False):
            raise Invalid("stream", "Must be true or false.")
        stored.refuse_stored_ids(body)
        dialect.items(body)
        if self._model.provider == "embedded":
            embedded.check(body)
        self._hide_usage = dialect.prepare(body, self._model.provider)
        self._memory: Remembering | None = None
        self._logged = False

    def send(
        self, speaker: Speaker | None, headers: Mapping[str, str], size: int
    ) -> bytes | Iterable[bytes]:
        """The whole reply, or its events. Either way the turn is committed before the end."""
        dialect, body, model, held = self._dialect, self._body, self._model, self._held
        places = held.enter_context(limits.model_calls(self._project_id, model, size))
        items, marks = dialect.items(body), layout.Marks()
        if speaker and any(map(dialect.is_persons, items)):
            chat = chats.open_chat(self._project_id, *speaker)
            if chat.thread:
                self._memory = Remembering(dialect, body, items, chat)
                marks = self._memory.show_memory(model)
        sql.release_connection()
        self._sent_at = monotonic()
        try:
            reply = self._ask(headers, marks)
            if isinstance(reply, bytes):
                if (answer := dialect.read(parsed := wire.decode(reply))) is None:
                    raise failures.from_bad_reply(model.provider, 200, parsed)
                self._record(answer)
                return reply
        except (Failure, llm.ProviderError) as error:
            raise self._failed(error) from None
        held.callback(self._close)
        passed = passing.pass_on(dialect, model.provider, reply, lambda n: places.grow(size + n))
        return held.enter_context(closing(self._events(passed)))

    def _ask(
        self, headers: Mapping[str, str], marks: layout.Marks
    ) -> bytes | Iterable[bytes | None]:
        request = self._dialect, self._model, self._body, headers, self._held
        try:
            return upstream.send(*request)
        except Failure as failure:
            # A gateway may refuse the marks, which the client never asked for.
            if failure.status not in (400, 422) or not marks:
                raise
            if not BLAMED_BY["cache"].search(failure.message):
                raise
        for marked, name in marks:
            del marked[name]
        return upstream.send(*request)

    def _events(
        self, passed: Generator[bytes, None, tuple[Answer, list[bytes]]]
    ) -> Generator[bytes]:
        try:
            try:
                answer, ending = yield from passed
            except (Failure, llm.ProviderError) as error:
                raise self._failed(error) from None
            self._record(answer)
            last = self._dialect.ending(ending, hide_usage=self._hide_usage)
        except Exception as error:
            self._logged = True
            # Most clients would take a dropped connection for the end of the reply.
            refusal = as_refusal(error)
            last = self._dialect.error_event(refusal.status, error_fields(refusal))
        # The client may be slow to take it.
        sql.release_connection()
        yield last

    def _close(self) -> None:
        if not self._logged:
            # The model was answering, so a client that leaves is no failure of the service.
            record(self._entry(Status.SUCCESS, self._attempt("cancelled")))
            sql.release_connection()

    def _record(self, answer: Answer) -> None:
        attempt = self._attempt()
        attempt.spend(answer.completion)
        if answer.completion.finish == "refused":
            attempt.outcome = "refused"
            record(self._entry(Status.FAILED, attempt))
        elif self._memory:
            self._memory.record(self._entry(Status.SUCCESS, attempt), answer)
        else:
            record(self._entry(Status.SUCCESS, attempt))

    def _failed(self, error: Failure | llm.ProviderError) -> Failure:
        failure = error if isinstance(error, Failure) else Failure(error)
        attempt = self._attempt(failure.cause.kind)
        attempt.provider_error = failure.cause
        record(self._entry(Status.FAILED, attempt))
        return failure

    def _attempt(self, outcome: str = VALID) -> Attempt:
        waited = round((monotonic() - self._sent_at) * 1000)
        return Attempt(self._model.provider, self._model.name, outcome, latency_ms=waited)

    def _entry(self, status: Status, attempt: Attempt) -> log.Entry:
        """Counts only: what was said is in the turn, or nowhere."""
        self._logged, memory = True, self._memory
        return log.Entry(
            kind=CallKind.RELAY,
            project_id=self._project_id,
            person=memory.chat.person if memory else None,
            thread=memory.chat.thread_id if memory else None,
            arrived_at=self._arrived_at,
            status=status,
            model=self._model,
            attempts=[attempt],
            memory=memory.shown if memory else None,
        )


def error_fields(refusal: Refusal) -> Mapping[str, Any]:
    return refusal.fields if isinstance(refusal, Failure) else {"message": refusal.message}
