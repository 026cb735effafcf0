"""Masks the secrets in what is already stored, a row at a time, while the service carries on."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from django.db.models import F, QuerySet

from memory import locks, withholding
from memory.cutting import cut
from memory.facts import MAX_FACT_CHARS
from memory.models import (
    MAX_PIN_CHARS,
    ConversationThread,
    Learning,
    PinnedMemory,
    RecentTurn,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
    Turn,
)
from memory.models.vectors import VECTORS
from memory.wording import fingerprint
from reliant.idempotency import replies
from reliant.idempotency.models import IdempotencyKey
from reliant.lib import jsontext, sql
from reliant.lib.masking import Masker, Maskers
from reliant.lib.rows import locked
from reliant.privacy.batches import PAGE
from reliant.projects.errors import NotFound
from reliant.projects.people import lock_people
from reliant.webhooks.models import Delivery
from schemas.models import Execution

Changes = dict[str, Any]


def _in_fields(*names: str) -> Callable[[Any, Masker], Changes]:
    def changes(row: Any, masker: Masker) -> Changes:
        masked = masker.value(stored := [getattr(row, name) for name in names])
        return dict(zip(names, masked, strict=True)) if masked != stored else {}

    return changes


def _in_turn(turn: Turn, masker: Masker) -> Changes:
    said, output = masked = masker.value(stored := [turn.input, turn.output_value])
    if masked == stored:
        return {}
    return {"input": said, "output": jsontext.dumps(output) if turn.output_is_json else output}


def _in_fact(fact: StoreFact | TagMemory, masker: Masker) -> Changes:
    if (text := masker.text(fact.text)) == fact.text:
        return {}
    return {"text": (text := cut(text, MAX_FACT_CHARS)), "fingerprint": fingerprint(text)}


def _in_pin(pin: PinnedMemory, masker: Masker) -> Changes:
    return {
        name: cut(text, MAX_PIN_CHARS) for name, text in _in_fields("text")(pin, masker).items()
    }


def _in_callback(delivery: Delivery, masker: Masker) -> Changes:
    """Its transcript alone. Its address, which may hold a token, is setup."""
    stored = (delivery.payload or {}).get("properties")
    if (masked := masker.value(stored)) == stored:
        return {}
    return {"payload": {**delivery.payload, "properties": masked}}


def _in_reply(key: IdempotencyKey, masker: Masker) -> Changes:
    """A masked output may not fit its schema, so such a reply is not replayed at all."""
    return replies.FORGOTTEN if masker.value(key.reply) != key.reply else {}


@contextmanager
def _changing_turn(turn: Turn) -> Iterator[None]:
    with sql.atomic():
        if (thread := locks.lock_thread(turn.thread_id)) is None:
            raise NotFound("Thread")
        yield
        ConversationThread.objects.filter(pk=thread.pk).update(revision=F("revision") + 1)
        withholding.trim_clues([thread.pk])
        RecentTurn.drop_blocks(thread.end_user_id)


@contextmanager
def _changing_own(row: Any) -> Iterator[None]:
    with sql.atomic():
        lock_people([row.person])
        yield


class _Place(NamedTuple):
    label: str
    model: Any
    # The paths from a row to its project, to its person, and to what stands for one if it has none.
    project: str
    person: str
    otherwise: str
    changes: Callable[[Any, Masker], Changes]
    changing: Callable[[Any], AbstractContextManager[None]] = _changing_own

    def rows(self, project_id: int) -> QuerySet[Any]:
        ours = self.model.objects.filter(**{self.project: project_id}).order_by("pk")
        rows: QuerySet[Any] = ours.annotate(person=F(self.person), otherwise=F(self.otherwise))
        return rows


def _changing_fact(fact: StoreFact | TagMemory) -> AbstractContextManager[None]:
    return locks.changing(fact.bucket)


_BY_THREAD = "thread__project", "thread__end_user", "thread"
_BY_CALL = "project", "end_user", "conversation_id"
# Turns come first, since what was said in them tells which words elsewhere are secrets.
_PLACES = (
    _Place("Turns", Turn, *_BY_THREAD, _in_turn, _changing_turn),
    _Place("Logged calls", Execution, *_BY_CALL, _in_fields("content")),
    _Place("Quotes", StoreSource, *_BY_THREAD, _in_fields("quote")),
    _Place("Quotes", TagSource, *_BY_THREAD, _in_fields("quote")),
    _Place(
        "Facts",
        StoreFact,
        *("bucket__project", "bucket__end_user", "bucket"),
        _in_fact,
        _changing_fact,
    ),
    _Place("Facts", TagMemory, "bucket__project", "speaker", "bucket", _in_fact, _changing_fact),
    _Place(
        "Pins",
        PinnedMemory,
        *("store__project", "store__end_user", "store"),
        _in_pin,
        lambda pin: locks.changing(pin.store),
    ),
    _Place(
        "Summaries and unfinished learning",
        Learning,
        *_BY_THREAD,
        _in_fields("summary", "forgotten"),
        lambda learning: locks.changing(learning.store or learning.tag),
    ),
    _Place("Callbacks", Delivery, *_BY_CALL, _in_callback),
    _Place("Stored replies", IdempotencyKey, *_BY_CALL, _in_reply),
)


def count_rows(project_id: int) -> int:
    return sum(place.rows(project_id).count() for place in _PLACES)


def mask_stored(
    project_id: int, maskers: Maskers, progress: Callable[[int], object], *, dry_run: bool
) -> Counter[str]:
    """How many rows of each kind held a secret. It is safe to repeat, also if it was cut off."""
    changed = Counter[str]()
    # Rows that first state a secret are masked last, so that a run after one that was cut off
    # still knows which words elsewhere repeat it.
    stating: list[tuple[_Place, Any]] = []
    for place in _PLACES:
        rows = place.rows(project_id)
        page = list(rows[:PAGE])
        while page:
            for row in page:
                masker = _masker_of(row, maskers)
                known = masker.total
                if not place.changes(row, masker):
                    continue
                changed[place.label] += 1
                if masker.total > known:
                    stating.append((place, row.pk))
                elif not dry_run:
                    _save(place, row, masker)
            progress(len(page))
            page = list(rows.filter(pk__gt=page[-1].pk)[:PAGE])
    for place, pk in () if dry_run else reversed(stating):
        if row := place.rows(project_id).filter(pk=pk).first():
            _save(place, row, _masker_of(row, maskers))
    return changed


def _masker_of(row: Any, maskers: Maskers) -> Masker:
    return maskers.of(row.person or row.otherwise or row.pk)


def _save(place: _Place, row: Any, masker: Masker) -> None:
    same = place.model.objects.filter(pk=row.pk)
    # Its thread or bucket is gone, or is being erased.
    with suppress(NotFound), place.changing(row):
        # As it is now: it may have been cleared or corrected since it was read.
        if (current := locked(same).first()) and (changes := place.changes(current, masker)):
            same.update(**changes)
            if vectors := VECTORS.get(place.model):
                vectors.objects.filter(pk=row.pk).delete()
