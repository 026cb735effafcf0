"""Writes a page of staged facts and pins to a store or tag, which the caller has locked."""

from collections import Counter, defaultdict
from datetime import datetime
from enum import Enum, auto
from typing import Any

from django.db.models import Q
from django.utils import timezone

from memory.facts import SOURCES
from memory.importing.places import Places
from memory.importing.staged import StagedFact
from memory.models import MAX_PINS, Fact, MemoryStore, MemoryTag, Origin, Turn
from memory.models.buckets import new_memory_id
from memory.wording import fingerprint


class Outcome(Enum):
    ADDED = auto()
    # It was brought while it was current, and its source has ended it since.
    RETIRED = auto()
    # It is there, or was brought and has been deleted or corrected since.
    KNOWN = auto()
    NO_ROOM = auto()
    # Its person was erased during the import, or its tag became someone else's.
    DROPPED = auto()


class FactPage:
    def __init__(self, bucket: MemoryStore | MemoryTag, person: int, places: Places) -> None:
        self.bucket, self.person, self.places = bucket, person, places
        self.model: Any = bucket.facts.model
        self.by_id: dict[str, Fact] = {}
        self.by_wording: dict[str, list[Fact]] = defaultdict(list)
        self.new: list[tuple[Fact, StagedFact]] = []
        # The keys of pins that a later import may find room for.
        self.left_out: set[int] = set()

    def write(self, page: list[StagedFact], marked: set[int]) -> Counter[Outcome]:
        related = Q(public_id__in=[each.public_id for each in page])
        related |= Q(fingerprint__in=[fingerprint(each.text) for each in page])
        for fact in self.bucket.facts.filter(related):
            self._index(fact)
        outcomes = Counter(self._take(each, each.key in marked) for each in page)
        self._save_new()
        return outcomes

    def _index(self, fact: Fact) -> None:
        self.by_id[fact.public_id] = fact
        self.by_wording[fact.fingerprint].append(fact)

    def _take(self, staged: StagedFact, brought_before: bool) -> Outcome:
        if staged.is_pin:
            return Outcome.KNOWN if brought_before else self._pin(staged)
        said_at = staged.said_at or timezone.now()
        earlier = self.by_id.get(staged.public_id)
        if earlier and earlier.text == staged.text:
            if not staged.retired_at or earlier.retired_at:
                return Outcome.KNOWN
            self._retire(earlier, staged.retired_at)
            return Outcome.RETIRED
        # What was corrected here after the source last changed it stays as it is.
        if brought_before or (earlier and earlier.said_at > said_at) or self._is_said(staged):
            return Outcome.KNOWN
        if earlier:
            earlier.public_id = new_memory_id()
            self._retire(earlier, earlier.retired_at or said_at)
        fact = self._build(staged, said_at)
        self._index(fact)
        self.new.append((fact, staged))
        if earlier:
            self._save_new()
            self.bucket.facts.filter(pk=earlier.pk).update(replaced_by=fact)
        return Outcome.ADDED

    def _is_said(self, staged: StagedFact) -> bool:
        """Whether these words are there under another id, or were until after this was said."""
        same = self.by_wording[fingerprint(staged.text)]
        if staged.retired_at:
            return any(each.retired_at == staged.retired_at for each in same)
        return any(
            not each.retired_at or not staged.said_at or each.retired_at > staged.said_at
            for each in same
        )

    def _retire(self, fact: Fact, at: datetime) -> None:
        self._save_new()
        fact.retired_at = at
        fact.save(update_fields=["public_id", "retired_at"])

    def _build(self, staged: StagedFact, said_at: datetime) -> Fact:
        fact: Fact = self.model(
            bucket=self.bucket,
            public_id=staged.public_id,
            text=staged.text,
            fingerprint=fingerprint(staged.text),
            topic=staged.topic,
            origin=staged.origin,
            stands_alone=staged.origin == Origin.ADDED or not staged.sources,
            said_at=said_at,
            earliest_said_at=staged.first_said_at,
            created_at=staged.created_at or said_at,
            retired_at=staged.retired_at,
        )
        if hasattr(fact, "speaker_id") and staged.origin != Origin.ADDED:
            fact.speaker_id = self.person
        return fact

    def _save_new(self) -> None:
        self.model.objects.bulk_create([fact for fact, _ in self.new])
        source, sources = SOURCES[self.model], []
        for fact, staged in self.new:
            for name, quote, said_at in staged.sources:
                if thread := self.places.find_thread(self.person, *name[1:]):
                    turns = Turn.objects.filter(thread=thread, created_at=said_at).only("pk")
                    turn = turns.filter(input__contains=quote).first() if quote else None
                    # A quote does not outlive its turn.
                    said = {"turn": turn, "quote": quote if turn else "", "said_at": said_at}
                    sources.append(source(fact=fact, thread_id=thread, **said))
        source.objects.bulk_create(sources, ignore_conflicts=True)
        self.new = []

    def _pin(self, staged: StagedFact) -> Outcome:
        assert isinstance(self.bucket, MemoryStore)
        texts = list(self.bucket.pins.values_list("text", flat=True))
        if staged.text in texts:
            return Outcome.KNOWN
        if len(texts) >= MAX_PINS:
            self.left_out.add(staged.key)
            return Outcome.NO_ROOM
        now = timezone.now()
        dates = {"created_at": staged.created_at or now, "updated_at": staged.said_at or now}
        self.bucket.pins.create(text=staged.text, **dates)
        return Outcome.ADDED
