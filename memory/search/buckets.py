"""A store's or tag's current memory, kept ready to be searched or fitted into a prompt."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from datetime import UTC, datetime
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple, Self

from django.db.models import IntegerField, QuerySet, TextField, Value
from django.db.models.functions import Concat

from memory import context
from memory.facts import current_facts, visible_facts
from memory.models import MemoryStore, MemoryTag, Origin, TagMemory
from memory.ranking import Document, Hit, Index
from memory.search import cache, vectors
from memory.search.query import Query
from reliant.lib.rows import in_order

MAX_HITS = 100
# Facts up to this many characters are all shown. Of more, a prompt gets those that bear on it.
SMALL_BUDGET = 2000
MAX_RELEVANT = 40
# Fewer facts than this seldom pass the budget, so they are not embedded until they are searched.
_FACTS_WORTH_EMBEDDING = 20
RECENT_SUMMARIES = 3
# With what the index keeps of the words searched for lately.
_BYTES_PER_FACT = 550
# Past this many new or outdated facts, the index is built afresh.
MAX_CHANGES = 500
# After this many facts in a row were too long for what room is left, the rest are not tried.
_MAX_MISSES = 8
_STAMP = Concat("said_at", "earliest_said_at", output_field=TextField())


class BucketState(NamedTuple):
    """Enough to tell whether an index of a bucket is up to date."""

    model: type[MemoryStore | MemoryTag]
    id: str
    revision: int
    # A tag with no owner, whose facts are labelled with who said them.
    shared: bool = False
    has_unlearned: bool = False
    is_profile: bool = False

    @classmethod
    def of(cls, bucket: MemoryStore | MemoryTag) -> Self:
        return cls(type(bucket), bucket.pk, bucket.revision, bucket.person_id is None)


class IndexedFact(NamedTuple):
    # The first two order facts by age.
    said_at: datetime
    pk: int
    text: str
    speaker: int | None
    entry: str
    # Its dates as the database spells them, which is several times quicker to read.
    stamp: str = ""
    stored_at: datetime = datetime.min.replace(tzinfo=UTC)


class FactMatch(NamedTuple):
    fact: IndexedFact
    hit: Hit


def fact_entry(text: str, first_said_at: datetime, speaker: str | None) -> str:
    labels = {"speaker": speaker} if speaker else {}
    return context.entry("fact", text, date=first_said_at.date().isoformat(), **labels)


class BucketIndex:
    """Any thread may read it. It does not change: `updated` gives a new one."""

    def __init__(self, stored: QuerySet[Any], *, shared: bool = False) -> None:
        """Of the current facts among `stored`."""
        self.shared, self._stored = shared, stored
        self.revision: int | None = None
        self.pins: list[str] = []
        # Each one's entry and date, by its thread's id, newest first.
        self.summaries: dict[str, tuple[str, datetime]] = {}
        # Updated copies share these two and add to them. A document's id is its place in the list.
        self._index = Index(conversational=False, max_bytes=cache.max_index_bytes())
        self._indexed: list[IndexedFact] = []
        self._vectors: vectors.Reader | None = None
        # Those in the index that were retired or said again since, by their `id()`.
        self._outdated: dict[int, IndexedFact] = {}
        self._add([], self._read(stored))

    def updated(self) -> Self:
        """With the facts as they are now. Indexing costs most, so only new ones are, if it can."""
        dates = dict(self._stored.filter(retired_at=None).values_list("pk", _STAMP))
        kept, outdated = [], self._outdated.copy()
        for fact in self.facts:
            # A correction changes the date too.
            if dates.get(fact.pk) == fact.stamp:
                kept.append(fact)
                del dates[fact.pk]
            else:
                outdated[id(fact)] = fact
        too_many = len(dates) + len(outdated) > MAX_CHANGES
        if too_many or not self._all_still_stored(outdated.values()):
            return type(self)(self._stored, shared=self.shared)
        index: Self = copy(self)
        index._outdated = outdated
        index._add(kept, self._read(self._by_id(dates)))
        return index

    def _by_id(self, ids: Iterable[int]) -> QuerySet[Any]:
        # Given the bucket too, SQLite would walk its index instead.
        found: QuerySet[Any] = self._stored.model.objects.filter(pk__in=list(ids))
        return found

    def _all_still_stored(self, facts: Collection[IndexedFact]) -> bool:
        """The words of a fact that was deleted, corrected or erased may not stay in the index."""
        texts = dict(self._by_id(fact.pk for fact in facts).values_list("pk", "text"))
        return all(texts.get(fact.pk) == fact.text for fact in facts)

    def _read(self, stored: QuerySet[Any]) -> list[IndexedFact]:
        speaker = "speaker" if stored.model is TagMemory else Value(None, IntegerField())
        current = stored.filter(retired_at=None)
        rows = current.values_list(
            "said_at", "earliest_said_at", "pk", "text", speaker, "origin", _STAMP, "created_at"
        )
        return sorted(
            IndexedFact(
                at, pk, text, who, fact_entry(text, first or at, self._label(who, origin)), *dates
            )
            for at, first, pk, text, who, origin, *dates in rows
        )

    def _add(self, kept: list[IndexedFact], new: list[IndexedFact]) -> None:
        first = len(self._indexed)
        self._indexed += new
        self._index.add(Document(at, fact.text, fact.said_at) for at, fact in enumerate(new, first))
        self.facts = sorted(kept + new)
        self.chars = sum(len(fact.entry) for fact in self.facts)
        self._by_speaker: dict[int | None, list[IndexedFact]] = defaultdict(list)
        for fact in self.facts if self.shared else ():
            self._by_speaker[fact.speaker].append(fact)

    def _label(self, speaker: int | None, origin: str) -> str | None:
        if not self.shared or origin == Origin.ADDED:
            return None
        # Never the caller's id for them, which can be a secret and would reach other people.
        return "a participant" if speaker is None else f"participant {speaker}"

    @property
    def size(self) -> int:
        return self._index.size + 2 * self.chars + _BYTES_PER_FACT * len(self.facts)

    def read_vectors(self, state: BucketState) -> Self:
        """Only an index that is searched by meaning needs them."""
        self._vectors = self._vectors or vectors.Reader(state.model, state.id, self._stored.model)
        while self._vectors.read_page(self._index, self._row_of):
            pass
        return self

    def _row_of(self, document: int) -> int | None:
        fact = self._indexed[document]
        return None if id(fact) in self._outdated else fact.pk

    def matches(self, query: Query, limit: int) -> list[FactMatch]:
        hits = query.hits(self._index, limit + len(self._outdated))
        found = (FactMatch(self._indexed[hit.id], hit) for hit in hits)
        return [match for match in found if id(match.fact) not in self._outdated][:limit]

    def search(self, query: str, limit: int) -> list[IndexedFact]:
        return [match.fact for match in self.matches(Query(query), limit)]

    def latest(self, speaker: int | None = None) -> Iterator[IndexedFact]:
        """Newest first, and in a shared tag the speaker's own before the others."""
        own = self._by_speaker.get(speaker, []) if speaker else []
        return chain(islice(reversed(own), MAX_HITS), reversed(self.facts))

    def by_priority(self, queries: Sequence[str]) -> Iterator[IndexedFact]:
        """What shares words with the queries; then all, newest first."""
        found = [self.matches(Query(text, by_meaning=False), MAX_HITS) for text in queries]
        return chain(alternating([[each.fact for each in its] for its in found]), self.latest())


def alternating(orders: Sequence[Iterable[IndexedFact]]) -> Iterable[IndexedFact]:
    if len(orders) == 1:
        return orders[0]
    return filter(None, chain.from_iterable(zip_longest(*orders)))


def that_fit(facts: Iterable[IndexedFact], room: int) -> list[IndexedFact]:
    """Each whole and once, oldest first."""
    # By entry, since a store and a profile learn the same, and a tag's ids are of another table.
    chosen: dict[str, IndexedFact] = {}
    misses = 0
    for fact in facts:
        if fact.entry in chosen:
            continue
        if (left := room - len(fact.entry)) >= 0:
            chosen[fact.entry], room, misses = fact, left, 0
        elif (misses := misses + 1) == _MAX_MISSES:
            break
    return sorted(chosen.values(), key=lambda fact: fact[:2])


def index_of(state: BucketState, *, to_search: bool = False) -> BucketIndex:
    def up_to_date(known: BucketIndex | None) -> BucketIndex:
        if known and known.revision == state.revision:
            return known
        bucket = state.model(pk=state.id)
        index = (
            known.updated() if known else BucketIndex(visible_facts(bucket), shared=state.shared)
        )
        index.revision = state.revision
        if isinstance(bucket, MemoryStore):
            index.pins = list(bucket.pins.values_list("text", flat=True))
            index.summaries = {
                each.thread_id: (
                    context.entry(
                        "summary", each.summary, date=each.summary_date.date().isoformat()
                    ),
                    each.summary_date,
                )
                for each in bucket.timeline.select_related("thread")[:RECENT_SUMMARIES]
            }
        return index

    def with_vectors(known: BucketIndex | None) -> BucketIndex:
        return up_to_date(known).read_vectors(state)

    revision = state.shared, vectors.model_name()
    return cache.get(state.id, revision, with_vectors if to_search else up_to_date)


def prepare_facts(bucket: MemoryStore | MemoryTag) -> None:
    """Have a large bucket embedded before its first search, as when a conversation starts."""
    vectors.request(type(bucket), bucket.pk, at_least=_FACTS_WORTH_EMBEDDING)


def search_facts(bucket: MemoryStore | MemoryTag, query: str, limit: int = 20) -> list[Any]:
    """The current facts of a store or tag that bear on a query, best first."""
    ids = [
        fact.pk for fact in index_of(BucketState.of(bucket), to_search=True).search(query, limit)
    ]
    return in_order(current_facts(bucket), ids)
