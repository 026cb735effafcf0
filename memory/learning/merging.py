"""Writes claims into a bucket: a repeat merges, and a change retires what it replaces."""

from collections.abc import Iterable
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from memory import twins
from memory.learning.evidence import Claim
from memory.models import Bucket, ConversationThread, MemoryStore, MemoryTag, TagSource
from memory.wording import fingerprint


def speaker_in(tag: MemoryTag, thread: ConversationThread) -> int | None:
    if thread.end_user_id or not tag.owner_id:
        return thread.end_user_id
    return tag.owner_id if thread.parties.filter(end_user=tag.owner_id).exists() else None


def own_facts(bucket: Bucket, thread: ConversationThread) -> QuerySet[Any]:
    """The facts, current or not, that are known to be about this thread's participant."""
    facts: QuerySet[Any] = bucket.facts.all()
    if not isinstance(bucket, MemoryTag):
        return facts
    speaker = speaker_in(bucket, thread)
    if speaker is None:
        said_here = TagSource.objects.filter(thread=thread)
        said_elsewhere = TagSource.objects.filter(fact=OuterRef("pk")).exclude(thread=thread)
        return facts.filter(
            ~Exists(said_elsewhere),
            speaker=None,
            stands_alone=False,
            pk__in=said_here.values("fact"),
        )
    if speaker == bucket.owner_id:
        return facts.filter(Q(speaker=speaker) | Q(speaker=None))
    return facts.filter(speaker=speaker)


class Merger:
    """Use it while the thread and the bucket are locked."""

    def __init__(self, bucket: Bucket, thread: ConversationThread) -> None:
        self._bucket, self._thread = bucket, thread
        self._own = own_facts(bucket, thread)
        self._pinned: set[str] = set()
        self._speaker: dict[str, int | None] = {}
        if isinstance(bucket, MemoryStore):
            self._pinned = {fingerprint(pin.text) for pin in bucket.pins.all()}
        elif isinstance(bucket, MemoryTag):
            self._speaker = {"speaker_id": speaker_in(bucket, thread)}

    def merge(self, claims: Iterable[Claim]) -> None:
        claims = list(claims)
        named = [claim.line.turn_id for claim in claims]
        # Retention may have cleared a turn while the model was reading it.
        kept = set(self._thread.turns.filter(pk__in=named).values_list("pk", flat=True))
        for claim in claims:
            if claim.line.turn_id in kept:
                self._merge(claim)

    def _merge(self, claim: Claim) -> None:
        said_at = claim.line.said_at
        fact = self._same_as(claim)
        if fact is None:
            # Nothing new, unless it also puts an end to something else.
            if fingerprint(claim.text) in self._pinned and not claim.replaces:
                return
            fact = self._bucket.facts.create(
                text=claim.text,
                fingerprint=fingerprint(claim.text),
                topic=claim.topic,
                said_at=said_at,
                **self._speaker,
            )
        else:
            fact.stands_alone = fact.stands_alone or not fact.sources.exists()
            fact.earliest_said_at = min(fact.first_said_at, said_at)
            fact.said_at = max(fact.said_at, said_at)
            fact.save(update_fields=["stands_alone", "earliest_said_at", "said_at"])
        fact.sources.get_or_create(
            turn_id=claim.line.turn_id,
            defaults={"thread": self._thread, "quote": claim.quote, "said_at": said_at},
        )
        if fact.retired_at is None:
            self._settle_conflicts(fact, claim)

    def _same_as(self, claim: Claim) -> Any:
        """The fact that this repeats: a current one, or one that still held when this was said."""
        same = Q(fingerprint=fingerprint(claim.text))
        if claim.repeats:
            same |= Q(pk=claim.repeats.pk)
        candidates = self._own.filter(same).order_by("pk")
        held_then = candidates.filter(retired_at__gt=claim.line.said_at)
        return candidates.filter(retired_at=None).first() or held_then.first()

    def _settle_conflicts(self, fact: Any, claim: Claim) -> None:
        """What was said last holds, even if an older thread is learned after it."""
        named = [item.pk for item in claim.replaces if item.pk != fact.pk]
        rivals = self._own.filter(pk__in=named, retired_at=None)
        newer = rivals.filter(said_at__gt=fact.said_at).order_by("said_at").first()
        older = rivals.filter(said_at__lte=fact.said_at)
        if isinstance(self._bucket, MemoryStore) and self._bucket.is_profile:
            for each in older:
                twins.retire_twins(each, fact.said_at, self._thread)
        older.update(retired_at=fact.said_at, replaced_by=fact, retired_by=self._thread)
        if newer:
            fact.retired_at, fact.replaced_by = newer.said_at, newer
            fact.save(update_fields=["retired_at", "replaced_by"])
