"""Starting, ending and deleting conversations."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from pals import callbacks, facts, locks, stores, tags
from pals.batching import delete_unread
from pals.learning import queue
from pals.legacy import ownership
from pals.models import (
    Conversation,
    Learning,
    MemoryStore,
    MemoryTag,
    Pal,
    Party,
    Role,
    StoreFact,
    TagMemory,
)
from reliant.idempotency import replies
from reliant.lib import sql
from reliant.projects.errors import Refusal
from reliant.projects.people import being_erased, ensure_person
from reliant.webhooks import deliveries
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


def stored_conversations() -> QuerySet[Conversation]:
    """All but those of people who are being erased. Hidden ones are among them."""
    theirs = Party.objects.filter(end_user__in=being_erased()).values("conversation")
    return Conversation.objects.exclude(pk__in=theirs)


def find_conversation(
    project_id: int, conversation_id: str, *, hidden: bool = False
) -> Conversation:
    found = stored_conversations().filter(project_id=project_id, pk=conversation_id)
    conversation = found.select_related("pal").first()
    if conversation is None or (conversation.hidden_at and not hidden):
        raise unknown_conversation()
    return conversation


def start_conversation(opening: Opening) -> Conversation:
    if opening.callback_url:
        check_url(opening.callback_url, "callback_url")
    pal, participant, now = opening.pal, opening.participant, timezone.now()
    conversation = Conversation(
        project_id=pal.project_id,
        pal=pal,
        name=opening.name,
        context=opening.context,
        callback_url=opening.callback_url,
        created_at=now,
        last_active_at=now,
        expires_at=now + timedelta(seconds=opening.max_seconds) if opening.max_seconds else None,
        ended_at=now if opening.test_mode else None,
    )
    # Providers refuse a message of spaces, which would fail every reply.
    greeting = "" if opening.test_mode else opening.greeting.strip() or pal.greeting.strip()
    conversation.message_count = 1 if greeting else 0
    tag_names = () if opening.test_mode else opening.tag_names
    use = ownership.Use(participant, pal.pk)
    with sql.atomic():
        its_tags: Sequence[MemoryTag] = ()
        if tag_names:
            its_tags, conversation.end_user_id = tags.lock_tags(pal.project_id, tag_names, use)
        elif participant is not None:
            conversation.end_user_id = ensure_person(pal.project_id, participant)
        if participant is not None and opening.use_store and not opening.test_mode:
            conversation.store = stores.ensure_store(pal, participant)[0]
        conversation.save(force_insert=True)
        conversation.tags.add(*its_tags)
        ownership.settle_owners(pal.project_id, its_tags, use, conversation.end_user_id)
        _join(conversation, its_tags)
        if greeting:
            conversation.messages.create(role=Role.ASSISTANT, content=greeting, created_at=now)
        if not opening.test_mode:
            callbacks.announce_start(conversation)
    return conversation


def _join(conversation: Conversation, its_tags: Sequence[MemoryTag]) -> None:
    """Tie a new conversation to the people that it is erased with, and note what it will teach."""
    named = conversation.end_user_id
    people = {named} if named else {tag.owner_id for tag in its_tags if tag.owner_id}
    Party.objects.bulk_create(
        [Party(conversation=conversation, end_user_id=person) for person in people],
        ignore_conflicts=True,
    )
    owed = [Learning(conversation=conversation, tag=tag) for tag in its_tags]
    if conversation.store_id:
        owed.append(Learning(conversation=conversation, store_id=conversation.store_id))
    Learning.objects.bulk_create(owed)


def _end(conversation: Conversation, reason: str) -> None:
    conversation.ended_at, conversation.shutdown_reason = timezone.now(), reason
    conversation.save(update_fields=["ended_at", "shutdown_reason"])
    queue.start_learning(conversation)
    callbacks.announce_end(conversation)


def end_conversation(conversation: Conversation) -> None:
    """Learning follows in the background. Ending it again changes nothing."""
    with sql.atomic():
        current, writable = locks.lock_conversation(conversation.pk)
        if current and writable and not current.ended_at:
            _end(current, ENDED_BY_REQUEST)


def overdue_conversations() -> QuerySet[Conversation]:
    now = timezone.now()
    idle_since = now - timedelta(minutes=settings.CONVERSATION_IDLE_MINUTES)
    overdue = Q(last_active_at__lte=idle_since) | Q(expires_at__lte=now)
    return stored_conversations().filter(overdue, ended_at=None)


def end_if_overdue(conversation_id: str) -> None:
    with sql.atomic():
        conversation, _ = locks.lock_conversation(conversation_id)
        if not conversation or not overdue_conversations().filter(pk=conversation_id).exists():
            return
        if conversation.expires_at and conversation.expires_at <= timezone.now():
            _end(conversation, "max_call_duration reached")
        elif conversation.messages.filter(role=Role.USER).exists():
            _end(conversation, "participant_left_timeout reached")
        else:
            _end(conversation, "participant_absent_timeout reached")


def hide_conversation(conversation: Conversation) -> None:
    """End it and take it out of the API. It is still learned, and its facts stay."""
    with sql.atomic():
        end_conversation(conversation)
        hidden = Conversation.objects.filter(pk=conversation.pk, hidden_at=None)
        hidden.update(hidden_at=timezone.now())


def _lock_and_outdate_buckets(conversation: Conversation) -> None:
    """Not only those that it named: a migration copies facts with sources."""

    def holding(kind: type[StoreFact | TagMemory], bucket: str) -> set[str]:
        supported = kind.objects.filter(sources__conversation=conversation)
        retired = kind.objects.filter(retired_by=conversation)
        return {
            *supported.values_list("bucket", flat=True),
            *retired.values_list("bucket", flat=True),
            *facts.holding_deleted_text(conversation).values_list(bucket, flat=True),
        }

    its_tags = MemoryTag.objects.filter(pk__in=holding(TagMemory, "tag"))
    locks.locked_tags(its_tags)
    # Only now, since a migration that held one of those tags may have added a store.
    its_stores = MemoryStore.objects.filter(
        pk__in={*holding(StoreFact, "store"), conversation.store_id}
    )
    list(locks.locked(its_stores))
    locks.note_changes(its_tags)
    locks.note_changes(its_stores)


def delete_conversation(conversation: Conversation) -> None:
    """Delete it for good, with the facts and summary that only it supports.

    What it had retired is current again. Its callbacks and stored replies go too.
    """
    with sql.atomic():
        current, _ = locks.lock_conversation(conversation.pk)
        if current is None:
            return
        _lock_and_outdate_buckets(current)
        facts.unlearn(TagMemory, current)
        facts.unlearn(StoreFact, current)
        facts.drop_deleted_text(current)
        deliveries.delete_for_conversations([current.pk])
        replies.forget_conversations([current.pk])
        delete_unread(current.messages.all())
        current.delete()
