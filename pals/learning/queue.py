"""Runs learning one passage at a time, and one conversation at a time for each store or tag.

A worker takes a lease, calls the model with nothing locked, and writes the result together with
its new place in the transcript, only if the lease is still its own. So a passage has effect once.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from memory.cutting import cut
from pals import locks
from pals.definitions import model_for
from pals.learning import passages
from pals.learning.causes import cause_of
from pals.learning.evidence import supported_claims
from pals.learning.extraction import MAX_SUMMARY_CHARS, Question, task
from pals.learning.merging import Merger, own_facts, speaker_in
from pals.models import Bucket, Conversation, Learning, LearningState, MemoryStore, MemoryTag, Role
from pals.shelf import Shelf, shelf_for
from reliant import llm
from reliant.lib import jobs, sql
from reliant.lib.ids import new_id
from reliant.lib.text import storable
from schemas.attempts import Options, generate

# The pause after each failed try. One more failure after the last of them is a lasting one.
PAUSE_SECONDS = (10, 60, 300, 900)
LEASE_MARGIN_SECONDS = 30
MAX_SWEPT = 200

_KINDS: dict[str, type[MemoryStore | MemoryTag]] = {"store": MemoryStore, "tag": MemoryTag}
_QUEUED = (LearningState.PENDING, LearningState.RUNNING)

logger = logging.getLogger(__name__)


def _wake(learning: Learning, delay: float = 0) -> None:
    kind = "store" if learning.store_id else "tag"
    learn_next_passage.enqueue(kind, getattr(learning, f"{kind}_id"), delay=delay)


def _queue(learnings: QuerySet[Learning], **fields: Any) -> int:
    for learning in learnings:
        _wake(learning)
    return learnings.update(state=LearningState.PENDING, due_at=timezone.now(), **fields)


def start_learning(conversation: Conversation) -> None:
    """Call in the transaction that ends the conversation."""
    learnings = conversation.learnings.all()
    if conversation.messages.filter(role=Role.USER).exists():
        _queue(learnings, queued_at=conversation.ended_at)
    else:
        learnings.update(state=LearningState.DONE, finished_at=timezone.now(), forgotten={})


def retryable(learnings: QuerySet[Learning]) -> QuerySet[Learning]:
    """Those whose last try failed, whether they were given up or are waiting for the next."""
    waiting = Q(state=LearningState.PENDING) & ~Q(error="")
    return learnings.filter(waiting | Q(state=LearningState.FAILED))


def retry_learning(conversation: Conversation) -> int:
    """Take up failed learning now, from where it stopped. Returns for how many stores or tags."""
    with sql.atomic():
        if not locks.lock_conversation(conversation.pk)[1]:
            return 0
        failed = retryable(conversation.learnings.all())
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
        for project_id in due.values_list("conversation__project", flat=True).distinct():
            its_own = due.filter(conversation__project=project_id)
            for bucket_id in its_own.values_list(kind, flat=True).distinct()[:MAX_SWEPT]:
                learn_next_passage.enqueue(kind, bucket_id)


def _lease_next(kind: str, bucket_id: str) -> tuple[MemoryStore | MemoryTag, Learning] | None:
    with sql.atomic():
        bucket: Any = locks.locked(_KINDS[kind].objects.filter(pk=bucket_id)).first()
        if bucket is None:
            return None
        queued = bucket.learnings.filter(state__in=_QUEUED).order_by("queued_at", "pk")
        # Their erasure is about to delete these.
        queued = queued.exclude(conversation__parties__end_user__erased_at__isnull=False)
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
    """Unlike `save`, this allows for a conversation that was deleted meanwhile."""
    Learning.objects.filter(pk=learning.pk).update(**{f: getattr(learning, f) for f in fields})


@contextmanager
def _still_leased(bucket: Bucket, learning: Learning) -> Iterator[Learning | None]:
    """A transaction, and the row as it is now: None if nothing may be written any more."""
    with sql.atomic():
        conversation, writable = locks.lock_conversation(learning.conversation_id)
        ours = Learning.objects.filter(pk=learning.pk, lease=learning.lease)
        current = ours.first() if writable and locks.lock_bucket(bucket) else None
        if current and conversation:
            current.conversation = conversation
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
    fields = {"conversation": learning.conversation_id, "tries": learning.tries, "error": reason}
    logger.warning("learning failed", extra={"fields": fields})


def _note_progress(learning: Learning, read: list[passages.Line]) -> None:
    passages.advance(learning, read)
    learning.tries, learning.error, learning.lease = 0, "", ""
    if passages.unread(learning).filter(role=Role.USER).exists():
        learning.due_at = timezone.now()
    else:
        learning.state, learning.due_at, learning.forgotten = LearningState.DONE, None, {}
        learning.finished_at = timezone.now()
    learning.save()
    _wake(learning)


def _known(bucket: MemoryStore | MemoryTag, conversation: Conversation) -> Shelf:
    """What the conversation may repeat or replace: in a shared tag, only its speaker's facts."""
    if isinstance(bucket, MemoryStore) or (
        bucket.owner_id and bucket.owner_id == speaker_in(bucket, conversation)
    ):
        return shelf_for(bucket)
    return Shelf(own_facts(bucket, conversation))


def _ask(question: Question, model_spec: str) -> tuple[Any, str]:
    """The model's valid answer, or why there is none, in words that quote nobody."""
    if not question.said:
        return {"facts": [], "summary": ""}, ""
    try:
        model = model_for(model_spec)
    except llm.ProviderError as error:
        return None, str(error)
    extraction = task(small_model=model.provider == "embedded")
    result = generate(extraction, question, [str(model)], Options())
    if result.answer:
        return result.answer.value, ""
    return None, cause_of(result.attempts[-1])


def _record(bucket: Bucket, learning: Learning, question: Question, answer: Any) -> None:
    claims = supported_claims(question, answer["facts"])
    summary = cut(storable(answer["summary"]).strip(), MAX_SUMMARY_CHARS)
    with _still_leased(bucket, learning) as current:
        if current is None:
            return
        # A tag's owner may have changed while the model was reading.
        bucket.refresh_from_db()
        conversation = current.conversation
        complete = Merger(bucket, conversation).merge(claims, current.forgotten.get("at", {}))
        # A summary could repeat a fact that was deleted.
        untainted = complete and conversation.summary == learning.conversation.summary
        summarised = bool(isinstance(bucket, MemoryStore) and summary and untainted)
        if summarised:
            conversation.summary = summary
            conversation.save(update_fields=["summary"])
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
    conversation = Conversation.objects.filter(pk=learning.conversation_id).first()
    if conversation is None:
        return
    learning.conversation = conversation
    question = Question(learning, _known(bucket, conversation))
    answer, problem = _ask(question, conversation.pal.model)
    if answer is not None:
        _record(bucket, learning, question, answer)
        return
    with _still_leased(bucket, learning) as current:
        if current:
            _note_failure(current, problem)
