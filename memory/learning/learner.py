"""Learns one passage: `read` asks the model with nothing locked, and `write` keeps the result."""

from datetime import datetime
from functools import partial

from django.conf import settings

from memory import deleted_text, locks, recorder, withholding
from memory.learning.asking import Lesson, NoAnswer, ask
from memory.learning.extraction import questions
from memory.learning.merging import Merger, own_facts, speaker_in
from memory.models import Bucket, ConversationThread, Learning, MemoryStore, MemoryTag
from memory.search.buckets import BucketIndex, BucketState, index_of
from reliant import llm
from reliant.projects.allowed_models import check_allowed
from reliant.projects.errors import Refusal
from reliant.projects.masking import masker_for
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


def _model_name(learning: Learning) -> str:
    """A conversation is learned by its PAL's model as it is now, which may have been corrected."""
    thread = ConversationThread.objects.filter(pk=learning.thread_id)
    of_pal = thread.values_list("conversation__pal__model", flat=True).first()
    return learning.model if of_pal is None else of_pal


def read(bucket: MemoryStore | MemoryTag, learning: Learning) -> Lesson:
    question = questions(learning, _known(bucket, learning.thread))
    if not any(line.is_theirs for line in question(0).lines):
        return Lesson(question(0), [])
    try:
        model = llm.configured_model(settings.LEARNING_MODEL or _model_name(learning))
        check_allowed(learning.thread.project.allowed_models, model)
    except ValueError as error:
        raise NoAnswer(f"RELIANT_LEARNING_MODEL is wrong. {error}") from None
    except (llm.ProviderError, Refusal) as error:
        raise NoAnswer(str(error)) from None
    return ask(question, model, partial(_after_call, learning, model))


def _may_summarise(learning: Learning, lesson: Lesson) -> bool:
    """Not from a summary that was removed meanwhile, nor from turns that say a deleted fact."""
    return (
        bool(lesson.summary)
        and not learning.thread.summary_deleted
        and learning.summary == lesson.question.earlier
        and not withholding.any_says_it({line.turn_id for line in lesson.question.lines})
    )


def write(bucket: Bucket, learning: Learning, lesson: Lesson) -> None:
    """Call with the thread and the bucket locked, and save `learning` afterwards."""
    # A tag's owner may have changed while the model was reading.
    bucket.refresh_from_db()
    if lesson.rejected:
        learning.rejected_claims += lesson.rejected
        learning.save(update_fields=["rejected_claims"])
    # Its turns may be older than the project's masking.
    masker, claims = masker_for(bucket.project_id), []
    masker.value([line.text for line in lesson.question.lines])
    for claim in lesson.claims:
        wordings = [claim.text, claim.quote, *([claim.repeats.text] if claim.repeats else [])]
        if deleted_text.is_kept_out(learning, wordings, claim.line.said_at):
            withholding.withhold_turns([claim.line.turn_id])
        else:
            text, quote = masker.value([claim.text, claim.quote])
            claims.append(claim._replace(text=text, quote=quote))
    Merger(bucket, learning.thread).merge(claims)
    summarised = isinstance(bucket, MemoryStore) and _may_summarise(learning, lesson)
    if summarised:
        learning.summary = masker.text(lesson.summary)
    if lesson.claims or summarised:
        locks.note_change(bucket)
