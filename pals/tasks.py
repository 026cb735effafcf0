from pals import conversations
from pals.learning import queue
from reliant.lib import jobs, sql

MAX_ENDED_PER_SWEEP = 1000


@jobs.sweep
def end_overdue_conversations() -> None:
    overdue = conversations.overdue_conversations().order_by("last_active_at")
    for conversation_id in overdue.values_list("pk", flat=True)[:MAX_ENDED_PER_SWEEP]:
        with sql.unless_locked():
            conversations.end_if_overdue(conversation_id)


@jobs.sweep
def resume_learning() -> None:
    queue.wake_stalled()
