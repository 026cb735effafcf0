"""Reading stored vectors into an index, and making those that are missing, in the background.

What is owed is simply the turns or facts without a vector of the current model. No sweep looks for
them, since most are never searched. An index that lacks some asks again, so a lost job comes back.
"""

import json
import logging
import time
from collections.abc import Callable, Collection
from typing import Any

from django.db.models import Model, QuerySet

from memory import locks
from memory.facts import current_facts
from memory.models import ConversationThread, MemoryStore, MemoryTag, Turn
from memory.models.vectors import VECTORS
from memory.ranking import Index, vectors_of
from memory.search import turn_rows
from reliant.lib import jobs, sql
from reliant.llm import ProviderError, embedding
from reliant.llm.embedders import Embedder
from reliant.projects.people import lock_to_store

# Whose texts are embedded together, and searched in one index.
Owner = ConversationThread | MemoryStore | MemoryTag

PAGE_VECTORS = 1000
ASK_AGAIN_SECONDS = 2
# Stored together. The person's calls wait only for that, and not for the model.
BATCH_TEXTS = 32
# After this many, or this long, the rest go to the back of the queue.
JOB_TEXTS = 1000
JOB_SECONDS = 2
_LONGEST_WAIT_IN_QUEUE = 60

_OWNERS: dict[str, type[Owner]] = {
    owner.__name__: owner for owner in (ConversationThread, MemoryStore, MemoryTag)
}
# When this worker last put off the rest of an owner's texts.
_put_off: dict[str, float] = {}

logger = logging.getLogger(__name__)


def model_name() -> str | None:
    """An index is of one model, so this is part of its revision."""
    embedder = embedding.embedder()
    return embedder.name if embedder else None


def request(owner: type[Owner], owner_id: str, at_least: int = 0) -> None:
    """Have its texts embedded, once the transaction commits, if they are at least that many."""
    if embedding.embedder():
        _embed.enqueue(owner.__name__, owner_id, at_least)


def warm_up() -> None:
    """Load the model now if searches will need it, so that no call has to."""
    if (embedder := embedding.embedder()) and any(
        each.objects.exists() for each in VECTORS.values()
    ):
        embedder.load()
    sql.release_connection()


class Reader:
    """Gives the documents of one owner's indexes their vectors."""

    def __init__(self, owner: type[Owner], owner_id: str, texts: type[Model]) -> None:
        self._owner, self._owner_id, self._model = owner, owner_id, model_name()
        self._statement = (
            f"SELECT of_id, packed FROM {VECTORS[texts]._meta.db_table} "
            f"WHERE of_id {turn_rows.AMONG_IDS} AND model = %(model)s"
        )
        self._asked_at = -float("inf")

    def read_page(self, index: Index, row_of: Callable[[int], int | None] = int) -> bool:
        """Whether more may be stored. `row_of` a document's id is None if it needs no vector."""
        if self._model is None or not (awaited := index.without_vectors(PAGE_VECTORS)):
            return False
        rows = {position: row_of(document) for position, document in awaited.items()}
        stored: dict[int | None, bytes] = {None: b"", **self._stored(rows.values())}
        found = {position: stored[row] for position, row in rows.items() if row in stored}
        index.add_vectors(found)
        if len(found) < len(rows) and time.monotonic() > self._asked_at + ASK_AGAIN_SECONDS:
            self._asked_at = time.monotonic()
            request(self._owner, self._owner_id)
        # The latest are embedded first, so a page with none has few stored behind it.
        return bool(found) and len(rows) == PAGE_VECTORS

    def _stored(self, rows: Collection[int | None]) -> dict[Any, bytes]:
        params = {"ids": json.dumps(list(filter(None, rows))), "model": self._model}
        return dict(sql.fetch(self._statement, params))


def are_owed(index: Index) -> bool:
    """Whether any of its documents lacks a vector that it will get."""
    return bool(index.without_vectors(1)) and embedding.is_expected()


@jobs.job(jobs.embedding)
def _embed(kind: str, owner_id: str, at_least: int, resumed: int = 0) -> None:
    if store_id := turn_rows.store_in(owner_id):
        _request_conversations(store_id)
        return
    # Every search of a long thread asks again, and one job at a time is enough for it.
    if not resumed and time.monotonic() < _put_off.get(owner_id, 0):
        return
    _put_off.pop(owner_id, None)
    embedder, owner = embedding.embedder(), _OWNERS[kind].objects.filter(pk=owner_id).first()
    if embedder is None or owner is None or (at_least and _texts(owner).count() < at_least):
        return
    deadline = time.monotonic() + JOB_SECONDS
    owed = _texts(owner).exclude(vector__model=embedder.name)
    latest_first = owed.order_by("-created_at" if owed.model is Turn else "-said_at", "-pk")
    ids = list(latest_first.values_list("pk", flat=True)[:JOB_TEXTS])
    more = len(ids) == JOB_TEXTS
    while ids and time.monotonic() < deadline:
        batch, ids = ids[:BATCH_TEXTS], ids[BATCH_TEXTS:]
        if not _embed_batch(embedder, owner, batch):
            return
    if ids or more:
        _put_off[owner_id] = time.monotonic() + _LONGEST_WAIT_IN_QUEUE
        _embed.enqueue(kind, owner_id, 0, 1)


def _request_conversations(store_id: str) -> None:
    """Each by itself, since it has locks of its own."""
    turns = Turn.objects.filter(
        thread__conversation__store=store_id, thread__conversation__hidden_at=None
    )
    owed = turns.exclude(vector__model=model_name())
    for thread_id in set(owed.values_list("thread", flat=True)):
        request(ConversationThread, thread_id)


def _embed_batch(embedder: Embedder, owner: Owner, ids: list[int]) -> bool:
    """False if the model has failed, or the owner is gone, being erased or opted out."""
    with sql.atomic():
        read = _read_locked(owner, ids)
    if not read or embedder.has_just_failed:
        return False
    sql.release_connection()
    try:
        packed = vectors_of(embedder, list(read.values()))
    except ProviderError as error:
        logger.error("embedding failed", extra={"fields": {"cause": embedder.note_failure(error)}})
        return False
    table: Any = VECTORS[_texts(owner).model]
    with sql.atomic():
        # Any may have been corrected, deleted or erased while the model was at work.
        still = _read_locked(owner, ids)
        rows = [
            table(of_id=pk, model=embedder.name, packed=vectors)
            for (pk, sides), vectors in zip(read.items(), packed, strict=True)
            if still.get(pk) == sides
        ]
        table.objects.bulk_create(
            rows, update_conflicts=True, unique_fields=["of"], update_fields=["model", "packed"]
        )
    return True


def _texts(owner: Owner) -> QuerySet[Any]:
    return owner.turns.all() if isinstance(owner, ConversationThread) else current_facts(owner)


def _read_locked(owner: Owner, ids: list[int]) -> dict[int, tuple[str, str]]:
    """What was said in each text and what was answered, under the locks that its writers take."""
    if isinstance(owner, ConversationThread):
        may_read = locks.lock_thread(owner.pk) and not owner.is_opted_out()
        turns = turn_rows.read_turns(owner.pk, ids) if may_read else {}
        return {pk: turn_rows.sides(turn) for pk, turn in turns.items()}
    if (owner.person_id and not lock_to_store(owner.person_id)) or not locks.lock_bucket(owner):
        return {}
    facts = current_facts(owner).filter(pk__in=ids)
    return {pk: (text, "") for pk, text in facts.values_list("pk", "text")}
