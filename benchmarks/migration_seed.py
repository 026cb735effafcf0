"""What the migration benchmark needs beside its imported tags. It runs in `manage.py shell`."""

from django.db import transaction
from django.utils import timezone

from memory.models import MemoryTag, Message, Origin, Party, TagMemory, TagSource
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
    for tags in batches(MemoryTag.objects.values_list("pk", "owner_id")):
        held = {tag: Conversation(project=pal.project, pal=pal, ended_at=now) for tag, _ in tags}
        said = {
            tag: Message(conversation=its, role="user", content="My orders", created_at=now)
            for tag, its in held.items()
        }
        Conversation.objects.bulk_create(held.values())
        Message.objects.bulk_create(said.values())
        Party.objects.bulk_create(
            Party(conversation=held[tag], end_user_id=owner) for tag, owner in tags
        )
        used = Conversation.tags.through
        used.objects.bulk_create(used(conversation=held[tag], memorytag_id=tag) for tag in held)
        learned = TagMemory.objects.filter(bucket_id__in=held, origin=Origin.LEARNED)
        TagSource.objects.bulk_create(
            TagSource(
                fact_id=pk, conversation=held[tag], message=said[tag], quote=text, said_at=now
            )
            for pk, tag, text in learned.values_list("pk", "bucket_id", "text")
        )
