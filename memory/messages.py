"""Turns from messages in OpenAI's shape. Only what the person and the assistant said is taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from memory import chats
from memory.message_text import SYSTEM_ROLES, TEXT_PARTS, TOOL_ROLES, by_person, objects, words_of
from memory.models import ConversationThread, ThreadKind, Turn, Withheld
from memory.recorder import PastExchange, StatedFact
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.masking import Masker
from reliant.lib.rows import batches
from reliant.lib.text import storable
from reliant.projects.errors import Invalid
from reliant.projects.people import lock_to_store

_RETRY_WINDOW = timedelta(days=1)
# How far back a turn that came by another door is recognised.
_COMPARED_TURNS = 2000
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
            key = _key(seen[said, answered], said, answered)
            exchanges.append(PastExchange(said, answered, now, key))
    return exchanges


def _key(occurrence: int, said: str, answered: str) -> int:
    return int(digest(f"{occurrence}\0{said}\0{answered}")[:15], 16)


def add_said(
    project_id: int,
    person: int,
    masker: Masker,
    external_id: str,
    turns: Sequence[PastExchange],
    facts: Sequence[StatedFact],
) -> chats.Added:
    """Add turns from `exchanges_in`, whose words a person can really say again.

    A lone one is taken as said again if its twin is old, or says a fact that has been deleted.
    """
    threads = ConversationThread.objects.filter(
        end_user=person, kind=ThreadKind.CHAT, external_digest=digest(external_id)
    )
    with sql.atomic():
        thread = threads.first() if turns and lock_to_store(person) else None
        if thread is None:
            return chats.add(project_id, person, masker, external_id, turns, facts)
        stored = thread.turns.order_by("-created_at", "-pk")
        twins = Turn.objects.filter(pk__in=stored.values("pk")[:_COMPARED_TURNS])
        if len(turns) == 1:
            past = Q(created_at__lt=timezone.now() - _RETRY_WINDOW) | Q(withheld=Withheld.FOR_GOOD)
            stored.filter(past, import_key=turns[0].key).update(import_key=None)
            twins = twins.exclude(past)
        new = _unknown(turns, stored, twins)
        if new and new[0].answered and (latest := stored.first()):
            new[0] = _after(latest, new[0])
        added = chats.add(project_id, person, masker, external_id, new, facts)
        return replace(added, thread_id=thread.pk)


def _unknown(
    turns: Sequence[PastExchange], stored: QuerySet[Turn], twins: QuerySet[Turn]
) -> list[PastExchange]:
    """Those whose key is not `stored`, less one for each of the `twins` with the same words."""
    known: set[int | None] = set()
    for keys in batches(each.key for each in turns):
        known.update(stored.filter(import_key__in=keys).values_list("import_key", flat=True))
    new = [each for each in turns if each.key not in known]
    spare = Counter[tuple[str, str]]()
    for texts in batches({each.said for each in new}):
        rows = twins.filter(input__in=texts).values_list("input", "output", "import_key")
        spare.update((said, answered.strip()) for said, answered, key in rows if key not in known)
    unknown = []
    for each in new:
        spare[each.said, each.answered] -= 1
        if spare[each.said, each.answered] < 0:
            unknown.append(each)
    return unknown


def _after(latest: Turn, turn: PastExchange) -> PastExchange:
    """Only the reply, if the thread ends with the turn's message, which was sent ahead of it."""
    if latest.import_key != _key(1, turn.said, ""):
        return turn
    Turn.objects.filter(pk=latest.pk).update(import_key=turn.key)
    return turn._replace(said="", key=_key(turn.key, "", turn.answered))
