"""One turn of a conversation: load the memory, ask the model, store the exchange."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from django.conf import settings

from pals import queries
from pals.conversations import unknown_conversation
from pals.definitions import model_for
from pals.prompt import Chat, system_prompt
from reliant import llm
from reliant.lib import sql
from reliant.lib.text import storable
from reliant.projects import limits
from reliant.projects.errors import Refusal

# Someone is waiting for this reply.
MAX_PAUSE_SECONDS = 10

_STATUS = {"context_too_long": 400, "rate_limited": 429, "timeout": 504}


class Reply(NamedTuple):
    text: str
    # False if the conversation ended, or was deleted or erased, while the model was answering.
    stored: bool
    truncated: bool


def active_setting(project_id: int, conversation_id: str) -> queries.Setting:
    """Refuses a conversation that cannot take a message."""
    setting = queries.read_setting(project_id, conversation_id)
    if setting is None:
        raise unknown_conversation()
    if setting.ended:
        raise Refusal("This conversation has ended. Start a new one.", error="Conversation ended")
    if not setting.pal_is_active:
        raise Refusal("This conversation's PAL has been deleted.", error="PAL deleted")
    return setting


def respond(
    setting: queries.Setting,
    said: str,
    *,
    timeout: float | None = None,
    on_record: Callable[[Reply], object] | None = None,
) -> Reply:
    """A reply that fails raises a Refusal, and nothing is stored.

    What `on_record` writes is committed with the exchange, and if it raises, nothing is.
    """
    limit = settings.CALL_TIMEOUT_SECONDS
    deadline = time.monotonic() + min(timeout or limit, limit)
    try:
        model = model_for(setting.model)
    except llm.ProviderError as error:
        raise Refusal(str(error), error="Provider not configured") from None
    system = system_prompt(setting)
    with limits.model_calls(setting.project_id, model, len(system) + len(said)):
        chat = Chat(setting, said)
        sql.release_connection()
        completion = _complete(model, system, chat, deadline)
    if completion.finish == "refused":
        raise _failed(f"{model} refused to answer.")
    if not completion.text.strip():
        cause = ": thinking used up its token limit" if completion.truncated_by_thinking else ""
        raise _failed(f"{model} gave an empty reply{cause}.")
    text = storable(completion.text)
    with sql.atomic() if on_record else nullcontext():
        stored = queries.write_exchange(setting, said, text)
        reply = Reply(text, stored, completion.finish == "truncated")
        if on_record:
            on_record(reply)
    return reply


def _failed(reason: str, status: int = 502, retry_after: int | None = None) -> Refusal:
    message = f"{reason} Nothing was stored."
    return Refusal(message, error="Reply failed", status=status, retry_after=retry_after)


def _complete(model: llm.ModelRef, system: str, chat: Chat, deadline: float) -> llm.Completion:
    retry = llm.Retry(model, chat.render, deadline, max_pause=MAX_PAUSE_SECONDS)
    try:
        return retry.complete(system=system)
    except llm.ProviderError as error:
        wait = math.ceil(error.retry_after or 0) or None
        raise _failed(str(error), _STATUS.get(error.kind, 502), wait) from None
