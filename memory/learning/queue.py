"""Decides whose turn it is: one passage and one thread at a time for each store or tag.

A worker takes a lease, calls the model with nothing locked, and writes the result together with
its new place in the transcript, only if the lease is still its own. So a passage has effect once.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from memory import locks, withholding
from memory.learning import learner, ongoing, passages
from memory.learning.asking import CALLS_A_PASSAGE, NoAnswer
from memory.models import (
    Bucket,
    ConversationThread,
    Learning,
    LearningState,
    MemoryStore,
    MemoryTag,
)
from reliant.lib import jobs, sql
from reliant.lib.ids import new_id
from reliant.lib.rows import locked
from reliant.projects.people import being_erased, lock_people

# The pause after each failed try. One more failure after the last of them is a lasting one.
PAUSE_SECONDS = (10, 60, 300, 900)
LEASE_MARGIN_SECONDS = 30
MAX_SWEPT = 200

_KINDS: dict[str, type[MemoryStore | MemoryTag]] = {"store": MemoryStore, "tag": MemoryTag}
_QUEUED = (LearningState.PENDING, LearningState.RUNNING)

_PROGRESS = (
    *("learned_until", "learned_turn", "learned_chars", "summary", "forgotten"),
    *("state", "tries", "error", "lease", "due_at", "finished_at", "added_turns"),
)

logger = logging.getLogger(__name__)


def _wake(learning: Learning, delay: float = 0) -> None:
    kind = "store" if learning.store_id else "tag"
    learn_next_passage.enqueue(kind, getattr(learning, f"{kind}_id"), delay=delay)


def _queue(learnings: QuerySet[Learning], **fields: Any) -> int:
    for learning in learnings:
        _wake(learning)
    return learnings.update(state=LearningState.PENDING, due_at=timezone.now(), **fields)


def start_learning(thread: ConversationThread, closed_at: datetime) -> None:
    """Call in the transaction that closes the thread."""
    # A profile's may be done or under way already.
    learnings = thread.learnings.filter(state=LearningState.OPEN)
    if thread.turns.exclude(input="").exists():
        _queue(learnings, queued_at=closed_at)
    else:
        learnings.update(state=LearningState.DONE, finished_at=timezone.now(), forgotten={})


def start_due_learning() -> None:
    """Queue the threads that their profiles have waited for long enough."""
    due = ongoing.due().exclude(thread__end_user__in=being_erased())
    for pk in list(due.order_by("added_at").values_list("pk", flat=True)[:MAX_SWEPT]):
        with sql.unless_locked():
            _queue(ongoing.due().filter(pk=pk), queued_at=timezone.now(), added_turns=0)


def retryable(learnings: QuerySet[Learning]) -> QuerySet[Learning]:
    """Those whose last try failed, whether they were given up or are waiting for the next."""
    waiting = Q(state=LearningState.PENDING) & ~Q(error="")
    return learnings.filter(waiting | Q(state=LearningState.FAILED))


def retry_learning(thread_id: str) -> int:
    """Take up failed learning now, from where it stopped. Returns for how many stores or tags."""
    with sql.atomic():
        if not (thread := locks.lock_thread(thread_id)):
            return 0
        failed = retryable(thread.learnings.all())
        return _queue(failed, tries=0, error="", finished_at=None)


def wake_stalled() -> None:
    """Queue the buckets whose job was lost, or whose lease or pause has run out."""
    if jobs.learning.pending_count() >= MAX_SWEPT:
        return
    now = timezone.now()
    queued = Learning.objects.filter(state__in=_QUEUED)
    for kind in _KINDS:
        waiting = queued.filter(due_at__gt=now, **{kind: OuterRef(kind)})
        due = queued.filter(~Exists(waiting), due_at__lte=now, **{f"{kind}__isnull": False})
        # Project by project, so that one's backlog does not hide another's.
        for project_id in due.values_list("thread__project", flat=True).distinct():
            its_own = due.filter(thread__project=project_id)
            for bucket_id in its_own.values_list(kind, flat=True).distinct()[:MAX_SWEPT]:
                learn_next_passage.enqueue(kind, bucket_id)


def _lease_next(kind: str, bucket_id: str) -> tuple[MemoryStore | MemoryTag, Learning] | None:
    with sql.atomic():
        # Its person first: whoever adds turns and then facts locks the Learning before the store.
        if kind == "store":
            lock_people(MemoryStore.objects.filter(pk=bucket_id).values_list("end_user", flat=True))
        bucket: Any = locked(_KINDS[kind].objects.filter(pk=bucket_id)).first()
        if bucket is None:
            return None
        queued = bucket.learnings.filter(state__in=_QUEUED).order_by("queued_at", "pk")
        # Their erasure is about to delete these.
        queued = queued.exclude(thread__parties__end_user__erased_at__isnull=False)
        queued = queued.exclude(thread__end_user__in=being_erased())
        learning: Learning | None = queued.filter(state=LearningState.RUNNING).first()
        learning = learning or queued.first()
        now = timezone.now()
        if learning is None or (learning.due_at and learning.due_at > now):
            return None
        if learning.tries > len(PAUSE_SECONDS):
            _note_failure(learning, "The worker stopped before it had finished.")
            return None
        asking = CALLS_A_PASSAGE * settings.CALL_TIMEOUT_SECONDS
        lease = timedelta(seconds=asking + LEASE_MARGIN_SECONDS)
        learning.state, learning.lease = LearningState.RUNNING, new_id()
        learning.due_at, learning.tries = now + lease, learning.tries + 1
        _save(learning, "state", "lease", "due_at", "tries")
        return bucket, learning


def _save(learning: Learning, *fields: str) -> None:
    """Unlike `save`, this allows for a thread that was deleted meanwhile."""
    Learning.objects.filter(pk=learning.pk).update(**{f: getattr(learning, f) for f in fields})


@contextmanager
def _still_leased(bucket: Bucket, learning: Learning) -> Iterator[Learning | None]:
    """A transaction, and the row as it is now: None if nothing may be written any more."""
    with sql.atomic():
        thread = locks.lock_thread(learning.thread_id)
        ours = Learning.objects.filter(pk=learning.pk, lease=learning.lease)
        current = ours.first() if thread and locks.lock_bucket(bucket) else None
        if current and thread:
            current.thread = thread
        yield current


def _note_failure(learning: Learning, reason: str) -> None:
    learning.error, learning.lease, pause = reason, "", 0
    if learning.tries > len(PAUSE_SECONDS):
        learning.state, learning.due_at = LearningState.FAILED, None
        learning.finished_at = timezone.now()
    else:
        pause = PAUSE_SECONDS[learning.tries - 1]
        learning.state = LearningState.PENDING
        learning.due_at = timezone.now() + timedelta(seconds=pause)
    _save(learning, "error", "lease", "state", "due_at", "finished_at")
    _wake(learning, pause)
    fields = {"conversation": learning.thread_id, "tries": learning.tries, "error": reason}
    logger.warning("learning failed", extra={"fields": fields})


def _note_progress(learning: Learning, read: list[passages.Line]) -> None:
    withholds = bool(learning.forgotten)
    passages.advance(learning, read)
    learning.tries, learning.error, learning.lease = 0, "", ""
    unread = passages.unread(learning).exclude(input="")
    # What an open thread has gained since it was queued waits, or a busy one would be chased.
    may_wait = 0 if learning.thread.closed or learning.learned_chars else learning.added_turns
    if unread[may_wait:].exists():
        learning.due_at = timezone.now()
    elif may_wait and (waiting := unread.count()):
        learning.state, learning.due_at, learning.added_turns = LearningState.OPEN, None, waiting
    else:
        learning.added_turns = 0
        learning.state, learning.due_at, learning.forgotten = LearningState.DONE, None, {}
        learning.finished_at = timezone.now()
    _save(learning, *_PROGRESS)
    if withholds:
        withholding.release_learned(learning)
    _wake(learning)


def _give_up(learning: Learning) -> None:
    """Also if they opt in again, what was unread stays so, and what was withheld does too."""
    passages.pass_over(learning)
    learning.forgotten = {}
    _note_progress(learning, [])


def _project_of(kind: str, bucket_id: str) -> int | None:
    return _KINDS[kind].objects.filter(pk=bucket_id).values_list("project_id", flat=True).first()


@jobs.project_job(jobs.learning, _project_of)
def learn_next_passage(kind: str, bucket_id: str) -> None:
    if (leased := _lease_next(kind, bucket_id)) is None:
        return
    bucket, learning = leased
    thread = ConversationThread.objects.filter(pk=learning.thread_id).first()
    if thread is None:
        return
    learning.thread = thread
    try:
        lesson = None if thread.is_opted_out() else learner.read(bucket, learning)
    except NoAnswer as error:
        with _still_leased(bucket, learning) as current:
            if current:
                _note_failure(current, str(error))
        return
    with _still_leased(bucket, learning) as current:
        if current is None:
            return
        if lesson is None or current.thread.is_opted_out():
            _give_up(current)
        else:
            learner.write(bucket, current, lesson)
            _note_progress(current, lesson.question.lines)
