"""Learns one passage: `read` asks the model with nothing locked, and `write` keeps the result."""

from datetime import datetime
from functools import partial

from django.conf import settings

from memory import locks, recorder
from memory.learning.asking import Lesson, NoAnswer, ask
from memory.learning.extraction import questions
from memory.learning.merging import Merger, own_facts, speaker_in
from memory.models import Bucket, ConversationThread, Learning, MemoryStore, MemoryTag
from memory.search.buckets import BucketIndex, BucketState, index_of
from reliant import llm
from schemas import log
from schemas.attempts import Result
from schemas.models import CallKind, Status


def _known(bucket: MemoryStore | MemoryTag, thread: ConversationThread) -> BucketIndex:
    """What the thread may repeat or replace: in a shared tag, only its speaker's facts."""
    if isinstance(bucket, MemoryStore) or (
        bucket.owner_id and bucket.owner_id == speaker_in(bucket, thread)
    ):
        return index_of(BucketState.of(bucket))
    return BucketIndex(own_facts(bucket, thread))


def _after_call(learning: Learning, model: llm.ModelRef, result: Result, began: datetime) -> None:
    thread = learning.thread
    recorder.record(
        log.Entry(
            kind=CallKind.LEARNING,
            project_id=thread.project_id,
            person=thread.end_user_id,
            thread=thread.pk,
            arrived_at=began,
            status=Status.SUCCESS if result.answer else Status.FAILED,
            model=model,
            attempts=result.attempts,
        )
    )
    # What was deleted meanwhile is not sent to the provider once more.
    if not Learning.objects.filter(pk=learning.pk, lease=learning.lease).exists():
        raise NoAnswer("The passage is no longer this worker's.")


def read(bucket: MemoryStore | MemoryTag, learning: Learning) -> Lesson:
    question = questions(learning, _known(bucket, learning.thread))
    if not any(line.is_theirs for line in question(0).lines):
        return Lesson(question(0), [])
    try:
        model = llm.configured_model(settings.LEARNING_MODEL or learning.model)
    except ValueError as error:
        raise NoAnswer(f"RELIANT_LEARNING_MODEL is wrong. {error}") from None
    except llm.ProviderError as error:
        raise NoAnswer(str(error)) from None
    return ask(question, model, partial(_after_call, learning, model))


def write(bucket: Bucket, learning: Learning, lesson: Lesson) -> None:
    """Call with the thread and the bucket locked, and save `learning` afterwards."""
    # A tag's owner may have changed while the model was reading.
    bucket.refresh_from_db()
    forgotten = learning.forgotten.get("at", {})
    complete = Merger(bucket, learning.thread).merge(lesson.claims, forgotten)
    # A summary could repeat a fact that was deleted.
    untainted = complete and learning.summary == lesson.question.earlier
    summarised = bool(isinstance(bucket, MemoryStore) and lesson.summary and untainted)
    if summarised:
        learning.summary = lesson.summary
    if lesson.claims or summarised:
        locks.note_change(bucket)
