"""A bucket's current facts in memory: ready to be searched, or fitted into a prompt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from django.db.models import IntegerField, QuerySet, TextField, Value
from django.db.models.functions import Cast

from memory import context, index_cache
from memory.ranking import Document, Index
from pals.facts import current_facts, visible_facts
from pals.models import Bucket, MemoryStore, MemoryTag, Origin, TagMemory
from reliant.lib import sql

MAX_HITS = 100
RECENT_SUMMARIES = 3
# With what the index keeps of the words searched for lately.
_BYTES_PER_ITEM = 550
# Past this many new or outdated facts, a shelf is built afresh.
MAX_CHANGES = 500
# After this many facts in a row were too long for what room is left, the rest are not tried.
_MAX_MISSES = 8
_STAMP = Cast("said_at", TextField())


class Item(NamedTuple):
    # The first two order items by age.
    said_at: datetime
    pk: int
    text: str
    speaker: int | None
    entry: str
    # `said_at` as the database spells it, which is several times quicker to read.
    stamp: str = ""


def fact_entry(text: str, said_at: datetime, speaker: str | None) -> str:
    labels = {"speaker": speaker} if speaker else {}
    return context.entry("fact", text, date=said_at.date().isoformat(), **labels)


class Shelf:
    """Any thread may read it. It does not change: `restocked` gives its successor."""

    def __init__(self, facts: QuerySet[Any], *, shared: bool = False) -> None:
        """The current ones of `facts`. If `shared`, each is labelled with who said it."""
        self.shared, self._facts = shared, facts
        self.revision: int | None = None
        self.pins: list[str] = []
        self.summaries: list[str] = []
        # Successors share these two and add to them. A document's id is its place in `_indexed`.
        self._index = Index(conversational=False)
        self._indexed: list[Item] = []
        # Those in the index that were retired or said again since, by their `id()`.
        self._outdated: dict[int, Item] = {}
        self._arrange([], self._read(facts))

    def restocked(self) -> "Shelf":
        """With the facts as they are now. Indexing costs most, so the index is kept if it can."""
        dates = dict(self._facts.filter(retired_at=None).values_list("pk", _STAMP))
        kept, outdated = [], self._outdated.copy()
        for item in self.items:
            # A correction changes the date too.
            if dates.get(item.pk) == item.stamp:
                kept.append(item)
                del dates[item.pk]
            else:
                outdated[id(item)] = item
        if len(dates) + len(outdated) > MAX_CHANGES or not self._all_still_stored(
            outdated.values()
        ):
            return Shelf(self._facts, shared=self.shared)
        shelf = copy(self)
        shelf._outdated = outdated
        shelf._arrange(kept, self._read(self._by_id(dates)))
        return shelf

    def _by_id(self, ids: Iterable[int]) -> QuerySet[Any]:
        # Given the bucket too, SQLite would walk its index instead.
        found: QuerySet[Any] = self._facts.model.objects.filter(pk__in=list(ids))
        return found

    def _all_still_stored(self, items: Collection[Item]) -> bool:
        """The words of a fact that was deleted, corrected or erased may not stay in the index."""
        texts = dict(self._by_id(item.pk for item in items).values_list("pk", "text"))
        return all(texts.get(item.pk) == item.text for item in items)

    def _read(self, facts: QuerySet[Any]) -> list[Item]:
        speaker = "speaker" if facts.model is TagMemory else Value(None, IntegerField())
        current = facts.filter(retired_at=None)
        rows = current.values_list("said_at", "pk", "text", speaker, "origin", _STAMP)
        return sorted(
            Item(said_at, pk, text, who, fact_entry(text, said_at, self._label(who, origin)), stamp)
            for said_at, pk, text, who, origin, stamp in rows
        )

    def _arrange(self, kept: list[Item], new: list[Item]) -> None:
        first = len(self._indexed)
        self._indexed += new
        self._index.add(Document(at, item.text, item.said_at) for at, item in enumerate(new, first))
        self.items = sorted(kept + new)
        self.chars = sum(len(item.entry) for item in self.items)
        self._by_speaker: dict[int | None, list[Item]] = defaultdict(list)
        for item in self.items if self.shared else ():
            self._by_speaker[item.speaker].append(item)

    def _label(self, speaker: int | None, origin: str) -> str | None:
        if not self.shared or origin == Origin.ADDED:
            return None
        # Never the caller's id for them, which can be a secret and would reach other people.
        return "a participant" if speaker is None else f"participant {speaker}"

    @property
    def size(self) -> int:
        return self._index.size + 2 * self.chars + _BYTES_PER_ITEM * len(self.items)

    def search(self, query: str, limit: int) -> list[Item]:
        hits = self._index.search(query, limit + len(self._outdated))
        found = (self._indexed[hit.id] for hit in hits)
        return [item for item in found if id(item) not in self._outdated][:limit]

    def by_priority(self, queries: Sequence[str], speaker: int | None = None) -> Iterator[Item]:
        """What bears on the queries, turn about with the speaker's own; then all, newest first."""
        leading: list[Iterable[Item]] = [self.search(query, MAX_HITS) for query in queries]
        if self.shared and speaker:
            leading.append(islice(reversed(self._by_speaker.get(speaker, [])), MAX_HITS))
        return chain(in_turn(leading), reversed(self.items))


def in_turn(orders: Sequence[Iterable[Item]]) -> Iterable[Item]:
    return (
        orders[0] if len(orders) == 1 else filter(None, chain.from_iterable(zip_longest(*orders)))
    )


def fill(items: Iterable[Item], room: int) -> list[Item]:
    """Those that fit, each whole and once, oldest first."""
    chosen: dict[int, Item] = {}
    misses = 0
    for item in items:
        if item.pk in chosen:
            continue
        if (left := room - len(item.entry)) >= 0:
            chosen[item.pk], room, misses = item, left, 0
        elif (misses := misses + 1) == _MAX_MISSES:
            break
    return sorted(chosen.values())


def _stocked(bucket: Bucket, revision: int, shared: bool, earlier: Shelf | None) -> Shelf:
    shelf = earlier.restocked() if earlier else Shelf(visible_facts(bucket), shared=shared)
    shelf.revision = revision
    if isinstance(bucket, MemoryStore):
        shelf.pins = list(bucket.pins.values_list("text", flat=True))
        recent = list(timeline(bucket).values_list("created_at", "summary")[:RECENT_SUMMARIES])
        shelf.summaries = [
            context.entry("summary", summary, date=date.date().isoformat())
            for date, summary in reversed(recent)
        ]
    return shelf


def timeline(store: MemoryStore) -> QuerySet[Any]:
    """The conversations that learning has summarised, newest first."""
    return store.conversations.exclude(summary="").order_by("-ended_at", "-pk")


def shelf_of(
    kind: type[MemoryStore | MemoryTag], bucket_id: str, revision: int, *, shared: bool = False
) -> Shelf:
    """Kept by this process, and stocked once for each revision."""

    def up_to_date(shelf: Shelf | None = None) -> Shelf:
        if shelf and shelf.revision == revision:
            return shelf
        return _stocked(kind(pk=bucket_id), revision, shared, shelf)

    # It may have to wait for another thread that is stocking it.
    sql.release_connection()
    return index_cache.get(("bucket", bucket_id), shared, up_to_date, up_to_date)


def shelf_for(bucket: MemoryStore | MemoryTag) -> Shelf:
    shared = isinstance(bucket, MemoryTag) and bucket.owner_id is None
    return shelf_of(type(bucket), bucket.pk, bucket.revision, shared=shared)


def search_facts(bucket: MemoryStore | MemoryTag, query: str, limit: int = 20) -> list[Any]:
    """The current facts of a store or tag that bear on a query, best first."""
    items = shelf_for(bucket).search(query, limit)
    found = current_facts(bucket).in_bulk([item.pk for item in items])
    return [found[item.pk] for item in items if item.pk in found]
