"""One relayed call: check it, add the memory, pass it on, and record it."""

import logging
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any, NamedTuple

from django.utils import timezone

from memory import chats
from memory.message_text import objects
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
from reliant.relay.dialect import Answer, Dialect, Json
from reliant.relay.remembering import Remembering
from reliant.relay.speakers import Speaker
from reliant.relay.upstream import Failure, Reply
from schemas import log
from schemas.attempts import VALID, Attempt
from schemas.models import CallKind, Status

# How long a stream's status waits for the provider's. The server shows that a client has left only
# once the status is sent, and after that an error can only be an event.
STATUS_SECONDS = 5

logger = logging.getLogger(__name__)


class Whole(NamedTuple):
    """A reply that is not a stream, and whose turn is stored as it is taken."""

    parts: Iterator[bytes]
    size: int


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
        self._received = bytearray()
        self._answer: Answer | None = None
        self._logged = False

    @property
    def masked(self) -> dict[str, int]:
        """Of the person's words. A stream's headers are sent before its reply is known."""
        return self._memory.masked if self._memory else {}

    def send(
        self, speaker: Speaker | None, headers: Mapping[str, str], size: int
    ) -> bytes | Whole | Iterator[bytes]:
        """The whole reply, or its events. Either way the turn is committed before the end."""
        dialect, body, model, held = self._dialect, self._body, self._model, self._held
        places = held.enter_context(limits.model_calls(self._project_id, model, size))
        self._on_size = lambda received: places.grow(size + received)
        marks = layout.Marks()
        if speaker and (theirs := dialect.by_person(body)):
            chat = chats.open_chat(self._project_id, *speaker)
            if chat.thread:
                self._memory = Remembering(dialect, body, theirs, chat)
                marks = self._memory.show_memory(model)
        sql.release_connection()
        self._sent_at = monotonic()
        held.callback(self._close)
        asking = self._ask(headers, marks)
        try:
            reply = _reply_by(self._sent_at + STATUS_SECONDS, asking)
            if isinstance(reply, bytes):
                answer = self._read(reply)
                if self._memory:
                    return Whole(self._unless_client_left(reply, answer), len(reply))
                self._record(answer)
                return reply
        except Exception as error:
            raise self._failed(error) from None
        return held.enter_context(closing(self._events(asking, reply)))

    def _ask(
        self, headers: Mapping[str, str], marks: layout.Marks
    ) -> Generator[bytes, None, Reply]:
        request = self._dialect, self._model, self._body, headers, self._held
        try:
            return (yield from upstream.send(*request))
        except Failure as failure:
            # A gateway may refuse the marks, which the client never asked for.
            if failure.status not in (400, 422) or not marks:
                raise
            if not BLAMED_BY["cache"].search(failure.message):
                raise
        for marked, name in marks:
            del marked[name]
        return (yield from upstream.send(*request))

    def _read(self, reply: bytes) -> Answer:
        self._answer = self._dialect.read(parsed := wire.decode(reply))
        if self._answer is None:
            raise failures.from_bad_reply(self._model.provider, 200, parsed)
        return self._answer

    def _unless_client_left(self, reply: bytes, answer: Answer) -> Iterator[bytes]:
        # The server asks for no more if the client has gone.
        yield b""
        try:
            self._record(answer)
        except Exception as error:
            # The reply ends short of its length, which every client takes for a failure.
            self._failed(error)
            return
        sql.release_connection()
        yield reply

    def _events(
        self, asking: Generator[bytes, None, Reply], reply: Reply | None
    ) -> Generator[bytes]:
        dialect, provider = self._dialect, self._model.provider
        try:
            if reply is None:
                reply = yield from asking
            if isinstance(reply, bytes):
                answer, last = self._read(reply), reply
            else:
                passed = passing.pass_on(dialect, provider, reply, self._received, self._on_size)
                answer, ending = yield from passed
                last = dialect.ending(ending, hide_usage=self._hide_usage)
            self._record(answer)
        except Exception as error:
            # Most clients would take a dropped connection for the end of the reply.
            refusal = self._failed(error)
            last = dialect.error_event(refusal.status, error_fields(refusal))
        # The client may be slow to take it.
        sql.release_connection()
        yield last

    def _close(self) -> None:
        if not self._logged:
            # The model was answering, so a client that leaves is no failure of the service.
            self._log_unfinished(Status.SUCCESS, self._attempt("cancelled"))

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

    def _failed(self, error: Exception) -> Refusal:
        refusal = as_refusal(Failure(error) if isinstance(error, llm.ProviderError) else error)
        attempt = self._attempt("server_error")
        if isinstance(refusal, Failure):
            attempt.outcome, attempt.provider_error = refusal.cause.kind, refusal.cause
        self._log_unfinished(Status.FAILED, attempt)
        return refusal

    def _log_unfinished(self, status: Status, attempt: Attempt) -> None:
        """With the tokens that the provider had reported, since it bills them."""
        try:
            if self._answer:
                attempt.spend(self._answer.completion)
            elif spent := passing.so_far(self._dialect, self._model.provider, self._received):
                attempt.spend(spent)
            record(self._entry(status, attempt))
        except Exception:
            # The database may be what failed, and the client is still to be told.
            self._logged = True
            logger.exception("logging a relayed call failed")
        sql.release_connection()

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


def _reply_by(deadline: float, asking: Generator[bytes, None, Reply]) -> Reply | None:
    try:
        next(asking)
        while monotonic() < deadline:
            next(asking)
    except StopIteration as done:
        reply: Reply = done.value
        return reply
    return None


def error_fields(refusal: Refusal) -> Mapping[str, Any]:
    return refusal.fields if isinstance(refusal, Failure) else {"message": refusal.message}
