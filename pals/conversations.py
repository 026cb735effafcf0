"""Starting, ending and hiding conversations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory import locks, recorder, search, stores
from memory.learning import queue
from memory.models import ConversationThread, Learning, MemoryTag, Party, ThreadKind
from memory.search.turn_rows import of_store
from pals import callbacks
from pals.legacy import ownership, tags
from pals.models import Conversation, Pal
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.rows import locked
from reliant.projects.errors import Refusal
from reliant.projects.people import ensure_person, lock_people, opted_out_among
from reliant.webhooks.targets import check_url

ENDED_BY_REQUEST = "end_conversation_endpoint_hit"


@dataclass(frozen=True)
class Opening:
    pal: Pal
    # The person, where one is named. With `use_store`, their Memory Store is made or reused.
    participant: str | None = None
    use_store: bool = False
    tag_names: Sequence[str] = ()
    name: str = ""
    context: str = ""
    greeting: str = ""
    callback_url: str = ""
    max_seconds: int | None = None
    # Only tries the request: the conversation is born ended, and touches no memory.
    test_mode: bool = False


def unknown_conversation() -> Refusal:
    return Refusal("This project has no such conversation.", error="Invalid conversation_id")


def already_ended() -> Refusal:
    return Refusal("This conversation has ended. Start a new one.", error="Conversation ended")


def stored_conversations() -> QuerySet[Conversation]:
    """All but those of people who are being erased. Hidden ones are among them."""
    return Conversation.objects.exclude(pk__in=Party.threads_being_erased())


def find_conversation(
    project_id: int, conversation_id: str, *, hidden: bool = False
) -> Conversation:
    found = stored_conversations().filter(project_id=project_id, pk=conversation_id)
    conversation = found.select_related("pal", "thread").first()
    if conversation is None or (conversation.hidden_at and not hidden):
        raise unknown_conversation()
    return conversation


def _opted_out_of(opening: Opening) -> int | None:
    """The row of whoever is speaking, if they have opted out."""
    project_id = opening.pal.project_id
    if opening.participant is None:
        return min(ownership.opted_out_owners(project_id, opening.tag_names).values(), default=None)
    return opted_out_among(project_id, [opening.participant]).get(opening.participant)


def start_conversation(opening: Opening) -> Conversation:
    if opening.callback_url:
        check_url(opening.callback_url, "callback_url")
    refusing = _opted_out_of(opening)
    while True:
        with sql.atomic():
            conversation = _start(opening, refusing)
            # They are locked only now, and may have opted out or been erased just before.
            if (latest := _opted_out_of(opening)) in (None, refusing):
                return conversation
            transaction.set_rollback(True)
        refusing = latest


def _start(opening: Opening, refusing: int | None) -> Conversation:
    pal, participant, now = opening.pal, opening.participant, timezone.now()
    # Providers refuse a message of spaces, which would fail every reply.
    greeting = "" if opening.test_mode else opening.greeting.strip() or pal.greeting.strip()
    if refusing:
        context, greeting = "" if opening.test_mode else opening.context, ""
        opening = replace(opening, use_store=False, tag_names=(), name="", context=context)
    thread = ConversationThread(
        project_id=pal.project_id,
        kind=ThreadKind.PAL,
        external_digest=digest(""),
        closed=opening.test_mode,
        created_at=now,
        last_active_at=now,
    )
    conversation = Conversation(
        thread=thread,
        project_id=pal.project_id,
        pal=pal,
        name=opening.name,
        context=opening.context,
        callback_url=opening.callback_url,
        greeted=bool(greeting),
        created_at=now,
        expires_at=now + timedelta(seconds=opening.max_seconds) if opening.max_seconds else None,
        ended_at=now if opening.test_mode else None,
    )
    tag_names = () if opening.test_mode else opening.tag_names
    use = ownership.Use(participant, pal.pk)
    its_tags: Sequence[MemoryTag] = ()
    if tag_names:
        its_tags, thread.end_user_id = tags.lock_tags(pal.project_id, tag_names, use)
    elif participant is not None:
        thread.end_user_id = ensure_person(pal.project_id, participant)
    elif refusing and lock_people([refusing]):
        thread.end_user_id = refusing
    if participant is not None and opening.use_store and not opening.test_mode:
        conversation.store = stores.ensure_store(pal.project_id, pal.pk, participant)[0]
    recorder.start_thread(thread, greeting)
    conversation.save(force_insert=True)
    conversation.tags.add(*its_tags)
    ownership.settle_owners(pal.project_id, its_tags, use, thread.end_user_id)
    _join(conversation, its_tags)
    if not opening.test_mode:
        callbacks.announce_start(conversation)
    for bucket in (conversation.store, *its_tags):
        if bucket:
            search.prepare_facts(bucket)
    if pal.memory_recall and conversation.store_id:
        search.prepare_turns(of_store(conversation.store_id))
    return conversation


def _join(conversation: Conversation, its_tags: Sequence[MemoryTag]) -> None:
    """Tie a new conversation to the people that it is erased with, and note what it will teach."""
    thread = conversation.thread
    named = thread.end_user_id
    people = {named} if named else {tag.owner_id for tag in its_tags if tag.owner_id}
    Party.objects.bulk_create(
        [Party(thread=thread, end_user_id=person) for person in people], ignore_conflicts=True
    )
    owed = [Learning(thread=thread, tag=tag) for tag in its_tags]
    if conversation.store_id:
        owed.append(Learning(thread=thread, store_id=conversation.store_id))
    Learning.objects.bulk_create(owed)


def lock_conversation(conversation_id: str) -> Conversation | None:
    """As it is now, locked after its thread. None if it is gone, or is being erased."""
    if (thread := locks.lock_thread(conversation_id)) is None:
        return None
    conversation = locked(Conversation.objects.filter(pk=conversation_id)).get()
    conversation.thread = thread
    return conversation


def end_conversation(conversation: Conversation, reason: str = ENDED_BY_REQUEST) -> None:
    """Learning follows in the background. Ending it again changes nothing."""
    with sql.atomic():
        current = lock_conversation(conversation.pk)
        if current is None or current.ended_at:
            return
        current.ended_at, current.shutdown_reason = timezone.now(), reason
        if not current.thread.turn_count and current.thread.is_opted_out():
            # It was kept only because each reply needed it.
            current.context = ""
        current.save(update_fields=["ended_at", "shutdown_reason", "context"])
        current.thread.closed = True
        current.thread.save(update_fields=["closed"])
        queue.start_learning(current.thread, current.ended_at)
        callbacks.announce_end(current)


def hide_conversation(conversation: Conversation) -> None:
    """End it and take it out of the API. It is still learned, and its facts stay."""
    with sql.atomic():
        end_conversation(conversation)
        hidden = Conversation.objects.filter(pk=conversation.pk, hidden_at=None)
        hidden.update(hidden_at=timezone.now())
