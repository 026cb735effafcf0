from pals import idling
from reliant.lib import jobs, sql

MAX_ENDED_PER_SWEEP = 1000


@jobs.sweep
def end_overdue_conversations() -> None:
    overdue = idling.overdue_conversations().order_by("thread__last_active_at")
    for conversation_id in overdue.values_list("pk", flat=True)[:MAX_ENDED_PER_SWEEP]:
        with sql.unless_locked():
            idling.end_if_overdue(conversation_id)
