"""Turns from messages in OpenAI's shape. Only what the person and the assistant said is taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

from django.db.models import Q
from django.utils import timezone

from memory import chats
from memory.context import without_blocks
from memory.models import ConversationThread, ThreadKind, Turn, Withheld
from memory.recorder import PastExchange, StatedFact
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.text import storable
from reliant.projects.errors import Invalid
from reliant.projects.people import lock_people

_RETRY_WINDOW = timedelta(days=1)
_NOT_SAID = ("system", "developer", "tool", "function")
_TEXT_PARTS = ("text", "input_text", "output_text")


def _parts(content: Any, field: str) -> list[dict[str, Any]]:
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    if isinstance(content, list) and all(
        isinstance(part, dict)
        and isinstance(part.get("type"), str)
        and (part["type"] not in _TEXT_PARTS or isinstance(part.get("text"), str))
        for part in content
    ):
        return content
    raise Invalid(
        field, 'Give a string, or a list of parts such as {"type": "text", "text": "Hi"}.'
    )


def _spoken(messages: Sequence[Any]) -> Iterator[tuple[str, str]]:
    for index, message in enumerate(messages):
        role = message.get("role") if isinstance(message, dict) else None
        if role in _NOT_SAID:
            continue
        if role not in ("user", "assistant"):
            roles = ", ".join(("user", "assistant", *_NOT_SAID))
            raise Invalid(f"messages[{index}]", f"Give an object whose role is one of: {roles}.")
        if message.get("tool_calls") or message.get("function_call"):
            continue
        if "content" not in message:
            raise Invalid(f"messages[{index}].content", "This field is required.")
        parts = _parts(message["content"], f"messages[{index}].content")
        text = "\n".join(part["text"] for part in parts if part["type"] in _TEXT_PARTS)
        text = without_blocks(storable(text)).strip()
        # Anthropic's clients put tool traffic in the messages of these two roles.
        kinds = {part["type"] for part in parts}
        if "tool_use" not in kinds and (text or "tool_result" not in kinds):
            yield role, text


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
