"""Finding and deleting threads and turns. A deleted turn takes its execution's content with it."""

from collections import Counter
from collections.abc import Collection

from django.db import transaction
from django.db.models import F, QuerySet

from memory import index_cache
from memory.models import ConversationThread, Turn
from reliant.idempotency import replies
from reliant.lib import sql
from reliant.projects.errors import NotFound
from reliant.projects.people import being_erased, lock_person, lock_those_present
from schemas.log import clear_content
from schemas.models import Execution


def visible_threads() -> QuerySet[ConversationThread]:
    """Leaves out the threads of people whose erasure is under way."""
    return ConversationThread.objects.exclude(end_user__in=being_erased())


def threads_to_count() -> QuerySet[ConversationThread]:
    """The visible ones, as of now. While nobody is being erased, no thread needs testing."""
    return visible_threads() if being_erased().exists() else ConversationThread.objects.all()


def find_thread(project_id: int, conversation_id: str) -> ConversationThread:
    threads = visible_threads().select_related("end_user", "schema__latest")
    thread = threads.filter(project_id=project_id, pk=conversation_id).first()
    if thread is None:
        raise NotFound("Thread")
    return thread


def delete_turns(turn_ids: Collection[int]) -> int:
    """Returns how many there were. Their people are locked together, so give a batch at most."""
    with sql.atomic():
        named = Turn.objects.filter(pk__in=turn_ids)
        present = lock_those_present(named.values_list("thread__end_user", flat=True))
        found = named.values_list("pk", "thread", "thread__end_user")
        thread_of = {pk: thread for pk, thread, person in found if person in present}
        turns, lost = Turn.objects.filter(pk__in=thread_of), Counter(thread_of.values())
        clear_content(Execution.objects.filter(pk__in=turns.values("execution_id")))
        replies.forget_turns(lost, turns)
        turns.delete()
        for count in set(lost.values()):
            threads = [thread for thread, its_count in lost.items() if its_count == count]
            ConversationThread.objects.filter(pk__in=threads).update(
                turn_count=F("turn_count") - count, revision=F("revision") + 1
            )
    for thread in lost:
        index_cache.forget(thread)
    return len(thread_of)


def delete_thread(thread: ConversationThread) -> None:
    with transaction.atomic():
        if not lock_person(thread.end_user_id):
            return
        # By thread and not by turn, since calls that failed left no turn.
        clear_content(
            Execution.objects.filter(end_user=thread.end_user_id, conversation_id=thread.pk)
        )
        replies.forget_conversations([thread.pk])
        thread.turns.all().delete()
        ConversationThread.objects.filter(pk=thread.pk).delete()
    index_cache.forget(thread.pk)
