"""Learns one passage: `read` asks the model with nothing locked, and `write` keeps the result."""

from functools import partial
from typing import NamedTuple

from django.utils import timezone

from memory import locks, recorder
from memory.cutting import cut
from memory.learning.causes import cause_of
from memory.learning.evidence import Claim, supported_claims
from memory.learning.extraction import MAX_SUMMARY_CHARS, Question, messages, questions, task
from memory.learning.merging import Merger, own_facts, speaker_in
from memory.models import Bucket, ConversationThread, Learning, MemoryStore, MemoryTag
from memory.search.buckets import BucketIndex, BucketState, index_of
from reliant import llm
from reliant.lib.text import storable
from schemas import log
from schemas.attempts import Options, Result, generate
from schemas.models import CallKind, Status


class NoAnswer(Exception):
    """Its message quotes neither the thread nor the model."""


class Lesson(NamedTuple):
    question: Question
    claims: list[Claim]
    summary: str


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


def read(bucket: MemoryStore | MemoryTag, learning: Learning) -> Lesson:
    question = questions(learning, _known(bucket, learning.thread))
    if not any(line.is_theirs for line in question(0).lines):
        return Lesson(question(0), [], "")
    try:
        result = _ask(learning, partial(messages, question))
    except llm.ProviderError as error:
        raise NoAnswer(str(error)) from None
    if not result.answer:
        raise NoAnswer(cause_of(result.attempts[-1]))
    asked, answer = question(result.level), result.answer.value
    summary = cut(storable(answer["summary"]).strip(), MAX_SUMMARY_CHARS)
    return Lesson(asked, supported_claims(asked, answer["facts"]), summary)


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
