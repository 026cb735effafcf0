"""Reading, correcting and deleting facts: a store's learned ones, and a tag's memories."""

from collections import defaultdict
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple, TypeVar

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from memory import clues, deleted_text, pinned_facts, twins, withholding
from memory.models import (
    Bucket,
    Fact,
    MemoryStore,
    Origin,
    PinnedMemory,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
)
from memory.models.buckets import new_memory_id
from memory.models.vectors import VECTORS
from memory.wording import fingerprint
from reliant.lib.masking import Masker
from reliant.lib.rows import batches
from reliant.projects.errors import Conflict, Invalid, NotFound
from reliant.projects.masking import masker_for
from reliant.projects.people import being_erased

MAX_FACT_CHARS = 4000

SOURCES: dict[type[Fact], Any] = {StoreFact: StoreSource, TagMemory: TagSource}

AnyFact = TypeVar("AnyFact", bound=Fact)


def checked_text(text: str, masker: Masker, limit: int = MAX_FACT_CHARS) -> str:
    """A fact or a pin as it is to be stored."""
    if not text.strip() or len(text) > limit:
        raise Invalid("memory", f"Give 1 to {limit:,} characters.")
    if len(masked := masker.text(text)) > limit:
        raise Invalid("memory", f"With its secrets masked, it has over {limit:,} characters.")
    return masked


def visible_facts(bucket: Bucket) -> QuerySet[Any]:
    """Current and retired alike, but for those of a speaker who is being erased."""
    facts: QuerySet[Any] = bucket.facts.all()
    return facts if isinstance(bucket, MemoryStore) else facts.exclude(speaker__in=being_erased())


def current_facts(bucket: Bucket) -> QuerySet[Any]:
    return visible_facts(bucket).filter(retired_at=None)


def sources_to_show(kind: type[Fact]) -> QuerySet[Any]:
    """Oldest first, and with as much of their turns as `message_id` needs."""
    sources: QuerySet[Any] = SOURCES[kind].objects.select_related("turn")
    return sources.defer("turn__input", "turn__output").order_by("said_at", "pk")


def find_fact(bucket: Bucket, memory_id: str) -> Any:
    fact = visible_facts(bucket).filter(public_id=memory_id).first()
    if fact is None:
        raise NotFound("Memory")
    return fact


def reread(fact: AnyFact) -> AnyFact:
    current: AnyFact = find_fact(fact.bucket, fact.public_id)
    return current


def history(fact: AnyFact) -> list[AnyFact]:
    """Every fact that this one took the place of, directly or not, the latest first."""
    replaced = visible_facts(fact.bucket).filter(replaced_by__isnull=False)
    replaces = defaultdict(list)
    for pk, successor in replaced.values_list("pk", "replaced_by"):
        replaces[successor].append(pk)
    ids, step = [], [fact.pk]
    while step := [pk for successor in step for pk in replaces.pop(successor, [])]:
        ids += step
    earlier: Iterable[AnyFact] = replaced.in_bulk(ids).values()
    return sorted(earlier, key=lambda each: (each.said_at, each.pk), reverse=True)


def _speaker(fact: Fact) -> int | None:
    return fact.speaker_id if isinstance(fact, TagMemory) else None


class Effects(NamedTuple):
    """What deleting or correcting a fact does besides."""

    twins: list[Fact]
    pins: list[PinnedMemory]
    traces: withholding.Traces


def _no_longer_true(fact: Fact, corrected: str | None) -> list[Fact]:
    """The fact and those that it replaced, but for any wording that holds after the change."""
    if corrected and fingerprint(corrected) == fact.fingerprint:
        return []
    wordings = [fact, *history(fact)]
    others = current_facts(fact.bucket).exclude(pk=fact.pk)
    if isinstance(fact, TagMemory):
        others = others.filter(speaker=fact.speaker_id)
    others = others.filter(fingerprint__in={each.fingerprint for each in wordings})
    holding = {*others.values_list("fingerprint", flat=True), corrected and fingerprint(corrected)}
    return [each for each in wordings if not each.retired_at or each.fingerprint not in holding]


def effects_of(fact: Fact, corrected: str | None = None) -> Effects:
    """Of deleting it or, given a text, of correcting it. It refuses what the correction would."""
    if corrected is not None:
        corrected = checked_text(corrected, masker_for(fact.bucket.project_id))
    its_twins, wordings, pins = twins.twins_of(fact), [], []
    for each in (fact, *its_twins):
        untrue = _no_longer_true(each, corrected)
        pins += pinned_facts.pins_of(each, untrue if corrected is None else [each, *untrue])
        wordings += untrue
    if corrected is not None:
        if fact.retired_at:
            raise Conflict("This fact is history. Correct the one that replaced it.")
        pinned_facts.check_correction(pins, corrected)
    person = _speaker(fact) or fact.bucket.person_id
    return Effects(its_twins, pins, withholding.traces_of(wordings, person, corrected or ""))


def still_mentioning(fact: Fact, effects: Effects) -> list[str]:
    """A store's other pins and current facts that share a telling word with the fact."""
    if not isinstance(fact.bucket, MemoryStore):
        return []
    others = current_facts(fact.bucket).exclude(pk=fact.pk).order_by("said_at", "pk")
    pins = [pin.text for pin in fact.bucket.pins.all() if pin not in effects.pins]
    texts = dict.fromkeys([*others.values_list("text", flat=True), *pins])
    return [text for text in texts if clues.found_in(text, effects.traces.clues)]


def correct_fact(fact: AnyFact, text: str) -> AnyFact:
    """Reword a current fact. It keeps its id and sources, and the old wording becomes history."""
    text = checked_text(text, masker_for(fact.bucket.project_id))
    with twins.changing(fact.bucket, _speaker(fact)):
        fact = reread(fact)
        effects = effects_of(fact, text)
        if text == fact.text:
            return fact
        pinned_facts.reword(effects.pins, text)
        withholding.withhold(effects.traces)
        _reword(fact, text)
        for twin in effects.twins:
            _reword(twin, text)
        return fact


def _reword(fact: Fact, text: str) -> None:
    deleted_text.keep_out(fact)
    now, sources, old = timezone.now(), list(fact.sources.all()), copy(fact)
    old.pk, old.public_id, old.retired_at = None, new_memory_id(), now
    old.replaced_by_id = fact.pk
    old.save(force_insert=True)
    for source in sources:
        source.pk, source.fact = None, old
    fact.sources.bulk_create(sources)
    fact.text, fact.fingerprint, fact.said_at = text, fingerprint(text), now
    fact.earliest_said_at = None
    if fact.origin == Origin.LEARNED:
        fact.origin = Origin.CORRECTED
    fact.save()
    VECTORS[type(fact)].objects.filter(pk=fact.pk).delete()


def delete_fact(fact: Fact) -> None:
    """It is not learned again unless it is said again. What it replaced stays history."""
    with twins.changing(fact.bucket, _speaker(fact)):
        fact = reread(fact)
        effects = effects_of(fact)
        pinned_facts.delete(effects.pins)
        withholding.withhold(effects.traces)
        for each in (fact, *effects.twins):
            deleted_text.keep_out(each)
            each.replaces.update(replaced_by=each.replaced_by_id)
            each.delete()


def delete_all(facts: QuerySet[Any]) -> None:
    """With what hangs from them. Django loads the rows that it deletes, so it gets a batch each."""
    for batch in batches(list(facts.values_list("pk", flat=True))):
        facts.model.objects.filter(pk__in=batch).only("pk").delete()


def unlearn(kind: type[StoreFact | TagMemory], thread_id: str) -> None:
    """Take out what a thread put in memory, as if it had never been held.

    Lock the buckets that it touched first, and note their change.
    """
    drop_sources(kind, Q(thread=thread_id))
    retired = kind.objects.filter(retired_by=thread_id)
    retired.filter(replaced_by=None).update(retired_at=None, retired_by=None)
    # What replaced these was also said elsewhere, so they stay history.
    retired.update(retired_by=None)


def drop_sources(kind: type[StoreFact | TagMemory], which: Q) -> None:
    """With the facts that only they support. What those had replaced is current again."""
    facts: QuerySet[Any] = kind.objects.all()
    sources = SOURCES[kind].objects.filter(which)
    elsewhere = SOURCES[kind].objects.filter(fact=OuterRef("pk")).exclude(which)
    touched = facts.filter(pk__in=sources.values("fact"))
    last_said = Subquery(elsewhere.order_by("-said_at").values("said_at")[:1])
    touched.filter(Exists(elsewhere), origin=Origin.LEARNED).update(said_at=last_said)
    doomed = touched.filter(~Exists(elsewhere), stands_alone=False)
    unsupported = {fact.pk: fact for fact in doomed.only("retired_at", "replaced_by", "retired_by")}
    for fact in facts.filter(replaced_by__in=doomed):
        if fact.pk not in unsupported:
            _take_the_place_of(unsupported[fact.replaced_by_id], fact, unsupported)
    if kind is StoreFact:
        pinned_facts.delete_made_from(doomed)
    delete_all(doomed)
    sources.delete()


def _take_the_place_of(gone: Fact, fact: Fact, all_gone: dict[int, Fact]) -> None:
    """The fact is current again, unless what replaced it had been replaced in its turn."""
    while gone.replaced_by_id in all_gone:
        gone = all_gone[gone.replaced_by_id]
    fact.retired_at = gone.retired_at
    fact.replaced_by_id, fact.retired_by_id = gone.replaced_by_id, gone.retired_by_id
    fact.save(update_fields=["retired_at", "replaced_by", "retired_by"])
