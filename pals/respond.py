"""One turn of a conversation: load the memory, ask the model, record the turn."""

import time
from collections.abc import Callable, Generator
from contextlib import closing, nullcontext
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from memory.caching import lay_out
from memory.loading import load
from memory.prompt import Memory
from memory.recorder import record, whole_turn
from memory.search import prepare_turns
from pals import idling
from pals.conversations import already_ended, unknown_conversation
from pals.queries import ConversationState, read_conversation
from reliant import llm
from reliant.lib import sql
from reliant.lib.masking import Masker
from reliant.lib.text import storable
from reliant.projects import limits
from reliant.projects.allowed_models import check_allowed
from reliant.projects.errors import Refusal
from schemas import log
from schemas.attempts import text_attempts
from schemas.models import CallKind, Status

# Someone is waiting for this reply.
MAX_PAUSE_SECONDS = 10


class Reply(NamedTuple):
    text: str
    # False if the person has opted out, or the conversation ended or went during the answer.
    stored: bool
    truncated: bool
    # How many secrets of each kind were kept out of the transcript.
    masked: dict[str, int] | None = None


def active_conversation(project_id: int, conversation_id: str) -> ConversationState:
    """Refuses one that cannot take a message."""
    conversation = read_conversation(project_id, conversation_id, idling.nearly_idle_before())
    if conversation is None:
        raise unknown_conversation()
    if conversation.ended:
        raise already_ended()
    if not conversation.pal_is_active:
        raise Refusal("This conversation's PAL has been deleted.", error="PAL deleted")
    return conversation


def load_for(conversation: ConversationState, said: str, model: llm.ModelRef | None) -> Memory:
    return load(
        said,
        conversation.thread,
        replay=True,
        recall=conversation.recalls,
        buckets=conversation.buckets,
        speaker=conversation.named_person,
        greeting=conversation.greeting,
        model=model,
    )


def respond(
    conversation: ConversationState,
    said: str,
    *,
    timeout: float | None = None,
    stream: bool = False,
    on_record: Callable[[Reply], object] | None = None,
) -> Generator[str | Reply, None, None]:
    """Yields the Reply once it is committed. With `stream`, its text comes in pieces before that.

    A reply that fails raises a Refusal. Neither it nor one that is closed early is stored.
    What `on_record` writes is committed with the turn, and if it raises, nothing is.
    """
    limit = settings.CALL_TIMEOUT_SECONDS
    deadline = time.monotonic() + min(timeout or limit, limit)
    try:
        model = llm.configured_model(conversation.model)
    except llm.ProviderError as error:
        raise Refusal(str(error), error="Provider not configured") from None
    check_allowed(conversation.allowed_models, model)
    thread, system = conversation.thread, conversation.system_prompt
    with (
        limits.model_calls(conversation.project_id, model, len(system) + len(said)),
        idling.awaiting_reply(thread.id) if conversation.nearly_idle else nullcontext(),
    ):
        render = lay_out(load_for(conversation, said, model), said, model).render
        sql.release_connection()
        retry = llm.Retry(model, render, deadline, max_pause=MAX_PAUSE_SECONDS)
        try:
            completion = yield from _ask(retry, system, stream=stream)
        except Refusal:
            record(_log_entry(conversation, retry, Status.FAILED))
            raise
        except GeneratorExit:
            # The model was answering, so a client that leaves is no failure of the service.
            record(_log_entry(conversation, retry, Status.SUCCESS))
            raise
        text, masker = storable(completion.text), Masker(conversation.masked_kinds)
        turn = whole_turn(said, text, masker)._replace(
            for_profile=bool(conversation.shares_profile)
        )
        with sql.atomic() if on_record else nullcontext():
            stored = record(_log_entry(conversation, retry, Status.SUCCESS), turn, timezone.now())
            reply = Reply(text, stored, completion.finish == "truncated", masker.counts)
            if on_record:
                on_record(reply)
    if conversation.recalls and reply.stored:
        prepare_turns(thread.id)
    yield reply


def _ask(retry: llm.Retry, system: str, *, stream: bool) -> Generator[str, None, llm.Completion]:
    try:
        if stream:
            with closing(retry.stream(system=system)) as pieces:
                for piece in pieces:
                    if isinstance(piece, str):
                        yield storable(piece)
                    else:
                        completion = piece
        else:
            completion = retry.complete(system=system)
    except llm.ProviderError as error:
        raise _failed(str(error), error.callers_status, error.callers_wait) from None
    if completion.finish == "refused":
        raise _failed(f"{retry.model} refused to answer.")
    if not completion.text.strip():
        cause = ": thinking used up its token limit" if completion.truncated_by_thinking else ""
        raise _failed(f"{retry.model} gave an empty reply{cause}.")
    return completion


def _failed(reason: str, status: int = 502, retry_after: int | None = None) -> Refusal:
    message = f"{reason} Nothing was stored."
    return Refusal(message, error="Reply failed", status=status, retry_after=retry_after)


def _log_entry(conversation: ConversationState, retry: llm.Retry, status: Status) -> log.Entry:
    """Counts only: what was said is in the transcript, or nowhere."""
    return log.Entry(
        kind=CallKind.REPLY,
        project_id=conversation.project_id,
        person=conversation.named_person,
        thread=conversation.thread.id,
        arrived_at=conversation.arrived_at,
        status=status,
        model=retry.model,
        attempts=text_attempts(retry),
    )
