"""Finding and deleting threads and turns. What came of a turn's text goes with it."""

from collections import Counter
from collections.abc import Collection

from django.db.models import Count, F, Q, QuerySet
from django.utils import timezone

from memory import deleted_text, facts, locks, search, withholding
from memory.models import (
    ConversationThread,
    Learning,
    LearningState,
    MemoryStore,
    MemoryTag,
    Party,
    RecentTurn,
    StoreFact,
    TagMemory,
    ThreadKind,
    Turn,
)
from memory.models.threads import PLAIN_THREADS
from reliant.idempotency import replies
from reliant.lib import sql
from reliant.projects.errors import NotFound
from reliant.projects.people import being_erased
from reliant.webhooks import deliveries
from schemas.log import clear_content
from schemas.models import Execution

# Of some turns: a greeting is one message, and any other two.
MESSAGE_COUNT = Count("pk", filter=~Q(input="")) + Count("pk", filter=~Q(output=""))


def visible_threads(kinds: Collection[str] = PLAIN_THREADS) -> QuerySet[ConversationThread]:
    """Leaves out the threads of people whose erasure is under way."""
    threads = ConversationThread.objects.filter(kind__in=kinds)
    threads = threads.exclude(end_user__in=being_erased())
    if ThreadKind.PAL not in kinds:
        return threads
    return threads.exclude(pk__in=Party.threads_being_erased()).filter(conversation__hidden_at=None)


def threads_to_count(kinds: Collection[str] = PLAIN_THREADS) -> QuerySet[ConversationThread]:
    """The visible ones, as of now. While nobody is being erased, plain ones need no testing."""
    if ThreadKind.PAL in kinds or being_erased().exists():
        return visible_threads(kinds)
    return ConversationThread.objects.filter(kind__in=kinds)


def find_thread(
    project_id: int, conversation_id: str, kinds: Collection[str] = PLAIN_THREADS
) -> ConversationThread:
    threads = visible_threads(kinds).select_related("end_user", "schema__latest")
    thread = threads.filter(project_id=project_id, pk=conversation_id).first()
    if thread is None:
        raise NotFound("Thread")
    return thread


def delete_turns(turn_ids: Collection[int], *, expired: bool = False) -> int:
    """With the quotes taken from them, and the content of their executions.

    What only they taught a profile goes too, unless they have merely `expired`.
    Returns how many there were. Their people are locked together, so give a batch at most.
    """
    with sql.atomic():
        named = Turn.objects.filter(pk__in=turn_ids)
        theirs = locks.lock_threads(set(named.values_list("thread", flat=True)))
        held = {each.pk for each in theirs}
        thread_of = {
            pk: thread for pk, thread in named.values_list("pk", "thread") if thread in held
        }
        turns, lost = Turn.objects.filter(pk__in=thread_of), Counter(thread_of.values())
        # First, since it locks tags and stores, whose writers go on to lock the quotes.
        deleted_text.drop(lost)
        _take_from_profiles(turns, expired=expired)
        for source in facts.SOURCES.values():
            source.objects.filter(turn__in=thread_of).update(turn=None, quote="")
        clear_content(Execution.objects.filter(pk__in=turns.values("execution_id")))
        replies.forget_turns(lost, turns)
        RecentTurn.objects.filter(turn__in=thread_of).delete()
        turns.delete()
        RecentTurn.drop_blocks(*{each.end_user_id for each in theirs})
        withholding.trim_clues(lost)
        for count in set(lost.values()):
            threads = [thread for thread, its_count in lost.items() if its_count == count]
            ConversationThread.objects.filter(pk__in=threads).update(
                turn_count=F("turn_count") - count,
                deleted_turn_count=F("deleted_turn_count") + count,
                revision=F("revision") + 1,
            )
    for key in (*lost, *_stores_taught_by(lost)):
        search.forget(key)
    return len(thread_of)


def _stores_taught_by(thread_ids: Collection[str]) -> set[str]:
    learnings = Learning.objects.filter(thread__in=thread_ids, store__isnull=False)
    return set(learnings.values_list("store", flat=True))


def _take_from_profiles(turns: QuerySet[Turn], *, expired: bool) -> None:
    shared = turns.filter(for_profile=True)
    learnings = Learning.objects.filter(thread__in=shared.values("thread"), added_at__isnull=False)
    profiles = MemoryStore.objects.filter(pk__in=list(learnings.values_list("store", flat=True)))
    if not locks.lock_buckets(profiles):
        return
    # A passage that is being read, or a message that is half read, may be among them.
    running = learnings.filter(state=LearningState.RUNNING)
    running.update(state=LearningState.PENDING, lease="", tries=0, due_at=timezone.now())
    learnings.update(learned_chars=0)
    if expired:
        return
    facts.drop_sources(StoreFact, Q(turn__in=shared))
    learnings.update(summary="")
    locks.note_changes(profiles)


def count_messages(turns: QuerySet[Turn]) -> int:
    return int(turns.aggregate(messages=MESSAGE_COUNT)["messages"])


def _lock_and_outdate_buckets(thread: ConversationThread) -> None:
    """Not only those that learn from it: a migration copies facts with their sources."""

    def touched(kind: type[StoreFact | TagMemory]) -> set[str | None]:
        supported = kind.objects.filter(sources__thread=thread)
        retired = kind.objects.filter(retired_by=thread)
        keeping = deleted_text.kept_from([thread.pk])
        return {
            *supported.values_list("bucket", flat=True),
            *retired.values_list("bucket", flat=True),
            *(kept.store_id or kept.tag_id for kept in keeping),
        }

    its_tags = MemoryTag.objects.filter(pk__in=touched(TagMemory))
    locks.lock_buckets(its_tags)
    # Only now, since a migration that held one of those tags may have added a store.
    summarised = thread.learnings.values_list("store", flat=True)
    its_stores = MemoryStore.objects.filter(pk__in={*touched(StoreFact), *summarised})
    locks.lock_buckets(its_stores)
    locks.note_changes(its_tags)
    locks.note_changes(its_stores)


def delete_thread(thread_id: str) -> None:
    """For good, with the facts and the summary that only it supports, and any conversation.

    What it had retired is current again. The content of its executions, its callbacks and its
    stored replies go too.
    """
    with sql.atomic():
        if (thread := locks.lock_thread(thread_id)) is None:
            return
        _lock_and_outdate_buckets(thread)
        facts.unlearn(TagMemory, thread_id)
        facts.unlearn(StoreFact, thread_id)
        deleted_text.drop([thread_id])
        if thread.end_user_id:
            # By thread and not by turn, since calls that failed left no turn.
            its_calls = Execution.objects.filter(conversation_id=thread_id)
            clear_content(its_calls.filter(end_user=thread.end_user_id))
        if thread.kind == ThreadKind.PAL:
            deliveries.delete_for_conversations([thread_id])
        replies.forget_conversations([thread_id])
        RecentTurn.drop_blocks(thread.end_user_id)
        indexed = (thread_id, *_stores_taught_by([thread_id]))
        thread.turns.all().delete()
        thread.delete()
    for key in indexed:
        search.forget(key)
