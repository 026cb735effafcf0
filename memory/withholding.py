"""Keeps a deleted or corrected fact out of other threads' prompts, by a mark on turns.

A marked turn stays in its own window or transcript, and is still learned. Nothing else shows it to
a model. `deleted_text` has what learning needs, so as not to bring the fact back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from memory import clues, locks, twins
from memory.models import (
    UNFINISHED,
    ConversationThread,
    Fact,
    Learning,
    MemoryStore,
    Turn,
    Withheld,
)
from memory.ranking import searchable_text
from reliant.lib import sql
from reliant.lib.rows import batches

# On a thread's row: whether a reply begun at `created_at` may repeat a fact that has gone.
MAY_REPEAT = "withheld_clues <> '' OR withheld_until >= %(created_at)s"
_ANY_MAY_REPEAT = (
    f"SELECT 1 FROM memory_conversationthread WHERE id = %(thread)s AND ({MAY_REPEAT})"
)

_TEXT = ("thread", "input", "output", "output_is_text", "output_truncated")


@dataclass(frozen=True)
class Traces:
    """Where a fact is said, outside its own row."""

    clues: set[str]
    # Those that read or taught its store or tag, or a twin store.
    threads: QuerySet[ConversationThread]
    # The turns that say it, oldest first, and the clues that each thread's hold.
    turn_ids: list[int]
    clues_by_thread: dict[str, set[str]]
    # These may say it in words that only learning can tell.
    unlearned: QuerySet[Turn]
    summaries: list[Learning]

    def unlearned_counts(self) -> dict[str, int]:
        return dict(self.unlearned.values_list("thread").annotate(Count("pk")).order_by("thread"))

    def latest_turns(self, most: int) -> QuerySet[Turn]:
        return Turn.objects.filter(pk__in=self.turn_ids[-most:]).order_by("created_at", "pk")


def _reply(turn: Turn) -> str:
    return searchable_text(turn.output_value)


def _clues_in(turns: QuerySet[Turn], wanted: set[str]) -> Iterator[tuple[Turn, set[str]]]:
    for turn in turns.only(*_TEXT).iterator():
        yield turn, clues.found_in(f"{turn.input}\n{_reply(turn)}", wanted)


def _unread_by(learnings: QuerySet[Learning]) -> QuerySet[Turn]:
    """What `passages.unread` gives for each, in one query."""
    unfinished, said_at = learnings.filter(state__in=UNFINISHED), OuterRef("created_at")
    its_own, by_id = (
        unfinished.filter(thread=OuterRef("thread")),
        Q(learned_turn__lt=OuterRef("pk")),
    )
    by_date = Q(learned_until=None) | Q(learned_until__lt=said_at) | Q(by_id, learned_until=said_at)
    behind = Q(Exists(its_own.filter(by_date, added_at=None)))
    behind |= Q(Exists(its_own.filter(by_id).exclude(added_at=None)), for_profile=True)
    return Turn.objects.filter(behind, thread__in=unfinished.values("thread"))


def traces_of(wordings: Sequence[Fact], person: int | None, corrected: str = "") -> Traces:
    """Of a fact, then those that it replaced and its twins. Only `person`'s turns are read."""
    if not wordings:
        return Traces(set(), ConversationThread.objects.none(), [], {}, Turn.objects.none(), [])
    learnings = twins.learnings_beside(wordings[0].bucket)
    sources: QuerySet[Any] = wordings[0].sources.model.objects.filter(fact__in=wordings)
    quotes, said_in, quoted_turns = defaultdict(set), set(), set()
    for fact_id, thread, turn, quote in sources.values_list("fact", "thread", "turn", "quote"):
        quotes[fact_id].add(quote)
        said_in.add(thread)
        quoted_turns.add(turn)
    wanted = set[str]().union(
        *(clues.of_fact(each.text, quotes[each.pk], corrected) for each in wordings)
    )
    threads = ConversationThread.objects.filter(
        Q(pk__in=learnings.values("thread")) | Q(pk__in=sources.values("thread")),
        end_user__in=[person] if person else [],
    )
    turn_ids, by_thread = [], defaultdict[str, set[str]](set)
    for turn, found in _clues_in(Turn.objects.filter(thread__in=threads), wanted):
        if found or turn.pk in quoted_turns:
            turn_ids.append(turn.pk)
            by_thread[turn.thread_id] |= found
    summaries = [
        learning
        for learning in learnings.exclude(summary="").order_by("pk")
        if learning.thread_id in said_in or clues.found_in(learning.summary, wanted)
    ]
    unlearned = _unread_by(learnings.filter(thread__in=threads))
    return Traces(wanted, threads, sorted(turn_ids), by_thread, unlearned, summaries)


def withhold(traces: Traces) -> None:
    """Call with the person and the bucket locked. That lock stands for those of their threads."""
    withhold_turns(traces.turn_ids)
    traces.unlearned.filter(withheld=Withheld.NO).update(withheld=Withheld.UNTIL_LEARNED)
    for batch in batches(learning.pk for learning in traces.summaries):
        Learning.objects.filter(pk__in=batch).update(summary="")
    locks.note_changes(
        MemoryStore.objects.filter(pk__in={each.store_id for each in traces.summaries})
    )
    going_on = traces.threads.filter(closed=False)
    for thread_id, known in going_on.values_list("pk", "withheld_clues"):
        if found := traces.clues_by_thread.get(thread_id):
            _keep_clues(thread_id, found.union(known.split()))
    going_on.update(withheld_until=timezone.now())


def withhold_turns(turn_ids: Collection[int]) -> None:
    for batch in batches(turn_ids):
        Turn.objects.filter(pk__in=batch).update(withheld=Withheld.FOR_GOOD)


def any_says_it(turn_ids: Collection[int]) -> bool:
    return Turn.objects.filter(pk__in=turn_ids, withheld=Withheld.FOR_GOOD).exists()


def _keep_clues(thread_id: str, found: set[str]) -> None:
    ConversationThread.objects.filter(pk=thread_id).update(withheld_clues=" ".join(sorted(found)))


def check_new_replies(thread_id: str | None, turn_ids: Collection[int], begun_at: datetime) -> None:
    """What `recorder.record` does as it stores a turn. Call with the person locked."""
    if turn_ids and sql.fetch(_ANY_MAY_REPEAT, {"thread": thread_id, "created_at": begun_at}):
        unmarked = Turn.objects.filter(pk__in=turn_ids, withheld=Withheld.NO)
        may_let_go = list(unmarked.values_list("pk", flat=True))
        withhold_turns(turn_ids)
        for turn_id in may_let_go:
            check_new_turn(turn_id)


def check_new_turn(turn_id: int) -> None:
    """Each new turn that `MAY_REPEAT` a fact is withheld at first. This lets most of them go.

    The model still sees its own thread, and may repeat the fact. The person may say it again.
    """
    new = Turn.objects.filter(pk=turn_id, thread__withheld_until__lt=F("created_at"))
    if turn := new.select_related("thread").first():
        wanted = set(turn.thread.withheld_clues.split())
        if not clues.found_in(_reply(turn), wanted - clues.found_in(turn.input, wanted)):
            # The same test again, since another fact may have gone meanwhile.
            with sql.atomic():
                if locks.lock_thread(turn.thread_id):
                    new.update(withheld=Withheld.NO)


def check_past_turns(turn_ids: Collection[int], thread_clues: str) -> None:
    """Of turns that an import adds to a thread with clues: they may be older than the deletion."""
    held = _clues_in(Turn.objects.filter(pk__in=turn_ids), set(thread_clues.split()))
    withhold_turns([turn.pk for turn, found in held if found])


def release_learned(learning: Learning) -> None:
    """Call with the thread locked, once the learning has moved on and is saved."""
    waiting = Turn.objects.filter(thread=learning.thread_id, withheld=Withheld.UNTIL_LEARNED)
    checking = Learning.objects.filter(thread=learning.thread_id).exclude(forgotten={})
    waiting.exclude(pk__in=_unread_by(checking)).update(withheld=Withheld.NO)


def trim_clues(thread_ids: Collection[str]) -> None:
    """Call with the threads locked, after turns went. No clue outlives the turns that hold it."""
    threads = ConversationThread.objects.filter(pk__in=thread_ids).exclude(withheld_clues="")
    for thread in threads:
        turns = thread.turns.filter(withheld=Withheld.FOR_GOOD)
        held = (found for _, found in _clues_in(turns, set(thread.withheld_clues.split())))
        _keep_clues(thread.pk, set[str]().union(*held))
