from memory import recent_turns
from memory.learning import queue
from reliant.lib import jobs


@jobs.sweep
def resume_learning() -> None:
    queue.start_due_learning()
    queue.wake_stalled()


@jobs.sweep
def expire_recent_turns() -> None:
    recent_turns.delete_expired()
