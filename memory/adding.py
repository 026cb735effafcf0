"""Adds what a caller reports, with no model asked: turns to a chat, and facts to the profile."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from memory import locks, past_turns, queries, stores, withholding
from memory.facts import checked_text
from memory.messages import PastExchange, exchange_key
from memory.models import MemoryStore, Origin, StoreFact, Turn, Withheld
from memory.recorder import chat_turn
from memory.search import prepare_turns
from memory.wording import fingerprint
from reliant.lib import sql
from reliant.lib.masking import Masker
from reliant.lib.rows import batches
from reliant.lib.text import storable
from reliant.projects.errors import Conflict
from reliant.projects.people import lock_people, lock_to_store

_RETRY_WINDOW = timedelta(days=1)
# How far back a turn that came by another door is recognised.
_COMPARED_TURNS = 2000


@dataclass(frozen=True, slots=True)
class Added:
    # None if no turn was given.
    thread_id: str | None
    turns: int
    # One for each that was given, and whether it is new.
    facts: list[tuple[StoreFact, bool]]
    # Then nothing was added.
    opted_out: bool = False


def add(
    project_id: int,
    person: int,
    masker: Masker,
    external_id: str = "",
    turns: Sequence[PastExchange] = (),
    facts: Sequence[str] = (),
) -> Added:
    """All or none. What they have already is skipped. Raises Conflict if they have been erased."""
    thread, count, stated = None, 0, []
    with sql.atomic():
        if not lock_to_store(person):
            if not lock_people([person]):
                raise Conflict("This person was erased meanwhile, so nothing was stored.")
            return Added(None, 0, [], opted_out=True)
        if turns:
            began = min(each.said_at for each in turns)
            thread = queries.open_thread(project_id, person, external_id, at=began)
        if thread and (new := _new_among(thread.id, turns) if thread.turn_count else turns):
            count = _add_turns(thread.id, new, masker)
        if facts:
            texts = [storable(checked_text(text, masker)).strip() for text in facts]
            profile, _ = stores.store_of(project_id, person)
            with locks.changing(profile, only_adds=True):
                stated = [_add_fact(profile, text) for text in texts]
    if thread and count:
        prepare_turns(thread.id)
    return Added(thread.id if thread else None, count, stated)


def _add_turns(thread_id: str, turns: Sequence[PastExchange], masker: Masker) -> int:
    rows = (
        (key, past_turns.as_row(chat_turn(said, answered, masker), said_at))
        for said, answered, said_at, key in turns
    )
    times = [each.said_at for each in turns]
    stored = past_turns.store(thread_id, rows, max(times))
    withholding.check_new_replies(thread_id, stored, min(times))
    return len(stored)


def _add_fact(profile: MemoryStore, text: str) -> tuple[StoreFact, bool]:
    """The fact that says it, which outlives any thread, and whether that is new."""
    same = profile.facts.filter(fingerprint=fingerprint(text), retired_at=None)
    if fact := same.first():
        same.filter(pk=fact.pk).update(stands_alone=True)
        return fact, False
    fields = {"origin": Origin.ADDED, "stands_alone": True}
    return profile.facts.create(text=text, fingerprint=fingerprint(text), **fields), True


def _new_among(thread_id: str, turns: Sequence[PastExchange]) -> list[PastExchange]:
    """Callers send a history again, and a person can really say the same words again.

    A lone turn is taken as said again if the stored one is old, or says a fact that was deleted.
    """
    stored = Turn.objects.filter(thread=thread_id).order_by("-created_at", "-pk")
    recent = Turn.objects.filter(pk__in=stored.values("pk")[:_COMPARED_TURNS])
    if len(turns) == 1:
        past = Q(created_at__lt=timezone.now() - _RETRY_WINDOW) | Q(withheld=Withheld.FOR_GOOD)
        stored.filter(past, import_key=turns[0].key).update(import_key=None)
        recent = recent.exclude(past)
    new = _unknown(turns, stored, recent)
    if new and new[0].answered and (latest := stored.first()):
        new[0] = _after(latest, new[0])
    return new


def _unknown(
    turns: Sequence[PastExchange], stored: QuerySet[Turn], recent: QuerySet[Turn]
) -> list[PastExchange]:
    """Those whose key is not `stored`, less one for each `recent` turn with the same words."""
    known: set[int | None] = set()
    for keys in batches(each.key for each in turns):
        known.update(stored.filter(import_key__in=keys).values_list("import_key", flat=True))
    new = [each for each in turns if each.key not in known]
    spare = Counter[tuple[str, str]]()
    for texts in batches({each.said for each in new}):
        rows = recent.filter(input__in=texts).values_list("input", "output", "import_key")
        spare.update((said, answered.strip()) for said, answered, key in rows if key not in known)
    unknown = []
    for each in new:
        spare[each.said, each.answered] -= 1
        if spare[each.said, each.answered] < 0:
            unknown.append(each)
    return unknown


def _after(latest: Turn, turn: PastExchange) -> PastExchange:
    """Only the reply, if the thread ends with the turn's message, which was sent ahead of it."""
    if latest.import_key != exchange_key(1, turn.said, ""):
        return turn
    Turn.objects.filter(pk=latest.pk).update(import_key=turn.key)
    return turn._replace(said="", key=exchange_key(turn.key, "", turn.answered))
