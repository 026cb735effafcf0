"""A bucket's current facts in memory: ready to be searched, or fitted into a prompt."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from django.db.models import IntegerField, QuerySet, Value

from memory import context, index_cache
from memory.ranking import Document, Index
from pals.facts import current_facts
from pals.models import Bucket, MemoryStore, MemoryTag, Origin, TagMemory

MAX_HITS = 100
RECENT_SUMMARIES = 3
_BYTES_PER_ITEM = 400
# After this many facts in a row were too long for what room is left, the rest are not tried.
_MAX_MISSES = 8


class Item(NamedTuple):
    # The first two order items by age.
    said_at: datetime
    pk: int
    text: str
    speaker: int | None
    entry: str


def fact_entry(text: str, said_at: datetime, speaker: str | None) -> str:
    labels = {"speaker": speaker} if speaker else {}
    return context.entry("fact", text, date=said_at.date().isoformat(), **labels)


class Shelf:
    def __init__(self, facts: QuerySet[Any], *, shared: bool = False) -> None:
        """Among `shared` facts, each that a participant said is labelled with its speaker."""
        self.shared = shared
        self.pins: list[str] = []
        self.summaries: list[str] = []
        speaker = "speaker" if facts.model is TagMemory else Value(None, IntegerField())
        rows = facts.order_by("said_at", "pk").values_list(
            "said_at", "pk", "text", speaker, "origin"
        )
        self.items = [
            Item(said_at, pk, text, person, fact_entry(text, said_at, self._label(person, origin)))
            for said_at, pk, text, person, origin in rows
        ]
        self.chars = sum(len(item.entry) for item in self.items)
        self._by_speaker: dict[int | None, list[Item]] = defaultdict(list)
        for item in self.items:
            self._by_speaker[item.speaker].append(item)
        self._index = Index(conversational=False)
        self._index.add(Document(at, item.text, item.said_at) for at, item in enumerate(self.items))

    def _label(self, speaker: int | None, origin: str) -> str | None:
        if not self.shared or origin == Origin.ADDED:
            return None
        # Never the caller's id for them, which can be a secret and would reach other people.
        return "a participant" if speaker is None else f"participant {speaker}"

    @property
    def size(self) -> int:
        return self._index.size + 2 * self.chars + _BYTES_PER_ITEM * len(self.items)

    def search(self, query: str, limit: int) -> list[Item]:
        return [self.items[hit.id] for hit in self._index.search(query, limit)]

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
        if len(item.entry) <= room:
            chosen[item.pk], room, misses = item, room - len(item.entry), 0
        elif (misses := misses + 1) == _MAX_MISSES:
            break
    return sorted(chosen.values())


def _stock(bucket: Bucket, shared: bool) -> Shelf:
    facts = current_facts(bucket)
    if not isinstance(bucket, MemoryStore):
        return Shelf(facts, shared=shared)
    pins = list(bucket.pins.values_list("text", flat=True))
    recent = list(timeline(bucket).values_list("created_at", "summary")[:RECENT_SUMMARIES])
    shelf = Shelf(facts)
    shelf.pins = pins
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
    """Built once per process and revision."""
    return index_cache.get(
        ("bucket", bucket_id), revision, lambda: _stock(kind(pk=bucket_id), shared)
    )


def search_facts(bucket: MemoryStore | MemoryTag, query: str, limit: int = 20) -> list[Any]:
    """The current facts of a store or tag that bear on a query, best first."""
    shared = isinstance(bucket, MemoryTag) and bucket.owner_id is None
    items = shelf_of(type(bucket), bucket.pk, bucket.revision, shared=shared).search(query, limit)
    found = current_facts(bucket).in_bulk([item.pk for item in items])
    return [found[item.pk] for item in items if item.pk in found]
