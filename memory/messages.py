"""Turns from messages in OpenAI's shape. Only what the person and the assistant said is taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.utils import timezone

from memory.message_text import SYSTEM_ROLES, TEXT_PARTS, TOOL_ROLES, by_person, objects, words_of
from reliant.lib.ids import short_digest
from reliant.lib.masking import Masker
from reliant.lib.text import storable
from reliant.projects.errors import Invalid

_SPEAKERS = ("user", "assistant")
_ROLES = (*_SPEAKERS, *SYSTEM_ROLES, *TOOL_ROLES)


class PastExchange(NamedTuple):
    """A chat's turn that no model of ours answered. Either side may be empty."""

    said: str
    answered: str
    said_at: datetime
    # A signed 64-bit number. A thread takes a turn with this key once.
    key: int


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


def exchanges_in(messages: Sequence[Any], masker: Masker) -> list[PastExchange]:
    """Each of the person's messages begins one. The same words always get the same keys."""
    turns: list[tuple[str, list[str]]] = []
    for role, spoken in _spoken(messages):
        # Here already, so that no key is a hash of a secret.
        text = masker.text(spoken)
        if role == "user" or not turns:
            turns.append((text if role == "user" else "", []))
        if role == "assistant" and text:
            turns[-1][1].append(text)
    now, seen, exchanges = timezone.now(), Counter[tuple[str, str]](), []
    for said, replies in turns:
        if (answered := "\n\n".join(replies)) or said:
            seen[said, answered] += 1
            key = exchange_key(seen[said, answered], said, answered)
            exchanges.append(PastExchange(said, answered, now, key))
    return exchanges


def exchange_key(occurrence: int, said: str, answered: str) -> int:
    return short_digest(f"{occurrence}\0{said}\0{answered}")
