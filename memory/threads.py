"""Finding and deleting threads and turns. A deleted turn takes its execution's content with it."""

from django.db import transaction
from django.db.models import F, QuerySet

from memory import index_cache
from memory.models import ConversationThread, Turn
from reliant.idempotency import replies
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import lock_person
from schemas.log import clear_content
from schemas.models import Execution


def visible_threads() -> QuerySet[ConversationThread]:
    """Leaves out the threads of people whose erasure is under way."""
    # They are few, so this costs far less than a join to everyone.
    erased = EndUser.objects.filter(erased_at__isnull=False)
    return ConversationThread.objects.exclude(end_user__in=erased)


def find_thread(project_id: int, conversation_id: str) -> ConversationThread:
    threads = visible_threads().select_related("end_user", "schema__latest")
    thread = threads.filter(project_id=project_id, pk=conversation_id).first()
    if thread is None:
        raise NotFound("Thread")
    return thread


def delete_turns(thread: ConversationThread, turns: QuerySet[Turn]) -> int:
    """Delete those of `turns` that are in this thread, and return how many there were."""
    turns = turns.filter(thread=thread)
    with transaction.atomic():
        if not lock_person(thread.end_user_id):
            return 0
        clear_content(Execution.objects.filter(pk__in=turns.values("execution_id")))
        replies.forget_turns(thread.pk, turns)
        deleted, _ = turns.delete()
        ConversationThread.objects.filter(pk=thread.pk).update(
            turn_count=F("turn_count") - deleted, revision=F("revision") + 1
        )
    index_cache.forget(thread.pk)
    return deleted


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
