"""What the migration benchmark needs beside its imported tags. It runs in `manage.py shell`."""

from django.db import transaction
from django.utils import timezone

from memory.models import (
    ConversationThread,
    MemoryTag,
    Origin,
    Party,
    TagMemory,
    TagSource,
    ThreadKind,
    Turn,
)
from pals.definitions import create_pal
from pals.models import Conversation, Pal
from reliant.lib.rows import batches
from reliant.projects.models import Project


def add_pal(pal_id: str) -> None:
    create_pal(Project.objects.get().pk, {"public_id": pal_id, "system_prompt": "Be kind."})


@transaction.atomic
def add_conversations() -> None:
    """One ended conversation a tag, which each learned memory quotes."""
    pal, now = Pal.objects.get(), timezone.now()
    common = {"project": pal.project, "created_at": now}
    for tags in batches(MemoryTag.objects.values_list("pk", "owner_id")):
        threads = {
            tag: ConversationThread(
                kind=ThreadKind.PAL, turn_count=1, closed=True, last_active_at=now, **common
            )
            for tag, _ in tags
        }
        said = {
            tag: Turn(
                thread=its, input="My orders", output="Yes?", output_is_text=True, created_at=now
            )
            for tag, its in threads.items()
        }
        ConversationThread.objects.bulk_create(threads.values())
        Conversation.objects.bulk_create(
            Conversation(thread=each, pal=pal, ended_at=now, **common) for each in threads.values()
        )
        Turn.objects.bulk_create(said.values())
        Party.objects.bulk_create(
            Party(thread=threads[tag], end_user_id=owner) for tag, owner in tags
        )
        used = Conversation.tags.through
        used.objects.bulk_create(
            used(conversation_id=its.pk, memorytag_id=tag) for tag, its in threads.items()
        )
        learned = TagMemory.objects.filter(bucket_id__in=threads, origin=Origin.LEARNED)
        TagSource.objects.bulk_create(
            TagSource(fact_id=pk, thread=threads[tag], turn=said[tag], quote=text, said_at=now)
            for pk, tag, text in learned.values_list("pk", "bucket_id", "text")
        )
