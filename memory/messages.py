"""Turns from messages in OpenAI's shape. Only what the person and the assistant said is taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from memory import chats
from memory.message_text import SYSTEM_ROLES, TEXT_PARTS, TOOL_ROLES, by_person, objects, words_of
from memory.models import ConversationThread, ThreadKind, Turn, Withheld
from memory.recorder import PastExchange, StatedFact
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.text import storable
from reliant.projects.errors import Invalid
from reliant.projects.people import lock_people

_RETRY_WINDOW = timedelta(days=1)
_SPEAKERS = ("user", "assistant")
_ROLES = (*_SPEAKERS, *SYSTEM_ROLES, *TOOL_ROLES)


def _is_part(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    return isinstance(kind, str) and (kind not in TEXT_PARTS or isinstance(part.get("text"), str))


def _calls_tools(message: dict[str, Any]) -> bool:
    kinds = (part.get("type") for part in objects(message.get("content")))
    return bool(message.get("tool_calls") or message.get("function_call")) or "tool_use" in kinds


def _check(message: Any, field: str) -> None:
    if not isinstance(message, dict) or message.get("role") not in _ROLES:
        raise Invalid(field, f"Give an object whose role is one of: {', '.join(_ROLES)}.")
    if message["role"] not in _SPEAKERS or _calls_tools(message):
        return
    if "content" not in message:
        raise Invalid(f"{field}.content", "This field is required.")
    content = message["content"]
    is_parts = isinstance(content, list) and all(map(_is_part, content))
    if not (is_parts or isinstance(content, str | None)):
        advice = 'Give a string, or a list of parts such as {"type": "text", "text": "Hi"}.'
        raise Invalid(f"{field}.content", advice)


def _spoken(messages: Sequence[Any]) -> Iterator[tuple[str, str]]:
    for at, message in enumerate(messages):
        _check(message, f"messages[{at}]")
    theirs = set(by_person(messages))
    for at, message in enumerate(messages):
        if at in theirs or (message["role"] == "assistant" and not _calls_tools(message)):
            yield message["role"], storable(words_of(message)).strip()


def exchanges_in(messages: Sequence[Any]) -> list[PastExchange]:
    """Each of the person's messages begins one. The same words always get the same keys."""
    turns: list[tuple[str, list[str]]] = []
    for role, text in _spoken(messages):
        if role == "user" or not turns:
            turns.append((text if role == "user" else "", []))
        if role == "assistant" and text:
            turns[-1][1].append(text)
    now, seen, exchanges = timezone.now(), Counter[tuple[str, str]](), []
    for said, replies in turns:
        if (answered := "\n\n".join(replies)) or said:
            seen[said, answered] += 1
            key = int(digest(f"{seen[said, answered]}\0{said}\0{answered}")[:15], 16)
            exchanges.append(PastExchange(said, answered, now, key))
    return exchanges


def add_said(
    project_id: int,
    person: int,
    external_id: str,
    turns: Sequence[PastExchange],
    facts: Sequence[StatedFact],
) -> chats.Added:
    """Add turns from `exchanges_in`, whose words a person can really say again.

    A lone one is taken as said again if its twin is old, or says a fact that has been deleted.
    """
    with sql.atomic():
        if len(turns) == 1 and lock_people([person]):
            thread = ConversationThread.objects.filter(
                end_user=person, kind=ThreadKind.CHAT, external_digest=digest(external_id)
            )
            past = Q(created_at__lt=timezone.now() - _RETRY_WINDOW) | Q(withheld=Withheld.FOR_GOOD)
            twin = Turn.objects.filter(past, thread__in=thread, import_key=turns[0].key)
            twin.update(import_key=None)
        return chats.add(project_id, person, external_id, turns, facts)
