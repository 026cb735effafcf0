"""Runs learning one passage at a time, and one thread at a time for each store or tag.

A worker takes a lease, calls the model with nothing locked, and writes the result together with
its new place in the transcript, only if the lease is still its own. So a passage has effect once.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from memory import locks, recorder
from memory.cutting import cut
from memory.learning import passages
from memory.learning.causes import cause_of
from memory.learning.evidence import supported_claims
from memory.learning.extraction import MAX_SUMMARY_CHARS, Question, messages, questions, task
from memory.learning.merging import Merger, own_facts, speaker_in
from memory.models import (
    Bucket,
    ConversationThread,
    Learning,
    LearningState,
    MemoryStore,
    MemoryTag,
)
from memory.search.buckets import BucketIndex, BucketState, index_of
from reliant import llm
from reliant.lib import jobs, sql
from reliant.lib.ids import new_id
from reliant.lib.rows import locked
from reliant.lib.text import storable
from schemas import log
from schemas.attempts import Options, Result, generate
from schemas.models import CallKind, Status

# The pause after each failed try. One more failure after the last of them is a lasting one.
PAUSE_SECONDS = (10, 60, 300, 900)
LEASE_MARGIN_SECONDS = 30
MAX_SWEPT = 200

_KINDS: dict[str, type[MemoryStore | MemoryTag]] = {"store": MemoryStore, "tag": MemoryTag}
_QUEUED = (LearningState.PENDING, LearningState.RUNNING)

_PROGRESS = (
    *("learned_until", "learned_turn", "learned_chars", "summary", "forgotten"),
    *("state", "tries", "error", "lease", "due_at", "finished_at"),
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
    learnings = thread.learnings.all()
    if thread.turns.exclude(input="").exists():
        _queue(learnings, queued_at=closed_at)
    else:
        learnings.update(state=LearningState.DONE, finished_at=timezone.now(), forgotten={})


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
        bucket: Any = locked(_KINDS[kind].objects.filter(pk=bucket_id)).first()
        if bucket is None:
            return None
        queued = bucket.learnings.filter(state__in=_QUEUED).order_by("queued_at", "pk")
        # Their erasure is about to delete these.
        queued = queued.exclude(thread__parties__end_user__erased_at__isnull=False)
        learning: Learning | None = queued.filter(state=LearningState.RUNNING).first()
        learning = learning or queued.first()
        now = timezone.now()
        if learning is None or (learning.due_at and learning.due_at > now):
            return None
        if learning.tries > len(PAUSE_SECONDS):
            _note_failure(learning, "The worker stopped before it had finished.")
            return None
        lease = timedelta(seconds=settings.CALL_TIMEOUT_SECONDS + LEASE_MARGIN_SECONDS)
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
    passages.advance(learning, read)
    learning.tries, learning.error, learning.lease = 0, "", ""
    if passages.unread(learning).exclude(input="").exists():
        learning.due_at = timezone.now()
    else:
        learning.state, learning.due_at, learning.forgotten = LearningState.DONE, None, {}
        learning.finished_at = timezone.now()
    _save(learning, *_PROGRESS)
    _wake(learning)


def _known(bucket: MemoryStore | MemoryTag, thread: ConversationThread) -> BucketIndex:
    """What the thread may repeat or replace: in a shared tag, only its speaker's facts."""
    if isinstance(bucket, MemoryStore) or (
        bucket.owner_id and bucket.owner_id == speaker_in(bucket, thread)
    ):
        return index_of(BucketState.of(bucket))
    return BucketIndex(own_facts(bucket, thread))


def _ask(learning: Learning, render: llm.Render) -> Result:
    """ProviderError if its model is not configured."""
    model, began_at = llm.configured_model(learning.model), timezone.now()
    result = generate(
        task(small_model=model.provider == "embedded"), render, [str(model)], Options()
    )
    thread = learning.thread
    recorder.record(
        log.Entry(
            kind=CallKind.LEARNING,
            project_id=thread.project_id,
            person=thread.end_user_id,
            thread=thread.pk,
            arrived_at=began_at,
            status=Status.SUCCESS if result.answer else Status.FAILED,
            model=model,
            attempts=result.attempts,
        )
    )
    return result


def _fail(bucket: Bucket, learning: Learning, reason: str) -> None:
    with _still_leased(bucket, learning) as current:
        if current:
            _note_failure(current, reason)


def _merge(bucket: Bucket, learning: Learning, question: Question, answer: Any) -> None:
    claims = supported_claims(question, answer["facts"])
    summary = cut(storable(answer["summary"]).strip(), MAX_SUMMARY_CHARS)
    with _still_leased(bucket, learning) as current:
        if current is None:
            return
        # A tag's owner may have changed while the model was reading.
        bucket.refresh_from_db()
        complete = Merger(bucket, current.thread).merge(claims, current.forgotten.get("at", {}))
        # A summary could repeat a fact that was deleted.
        untainted = complete and current.summary == learning.summary
        summarised = bool(isinstance(bucket, MemoryStore) and summary and untainted)
        if summarised:
            current.summary = summary
        if claims or summarised:
            locks.note_change(bucket)
        _note_progress(current, question.lines)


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
    question = questions(learning, _known(bucket, thread))
    if not any(line.is_theirs for line in question(0).lines):
        _merge(bucket, learning, question(0), {"facts": [], "summary": ""})
        return
    try:
        result = _ask(learning, partial(messages, question))
    except llm.ProviderError as error:
        _fail(bucket, learning, str(error))
        return
    if result.answer:
        _merge(bucket, learning, question(result.level), result.answer.value)
    else:
        _fail(bucket, learning, cause_of(result.attempts[-1]))
