"""Finds or makes the threads and buckets that staged turns and facts go to."""

from typing import Any

from django.db.models import Max
from django.utils import timezone

from memory import chats, queries
from memory.importing.staging import StagedBucket, StagedThread
from memory.models import (
    ConversationThread,
    Learning,
    LearningState,
    MemoryStore,
    MemoryTag,
    ThreadKind,
    Turn,
)
from reliant.lib.ids import digest


class Places:
    """Each is opened with its person locked. A higher layer adds conversations and tags."""

    def __init__(self, project_id: int) -> None:
        self.project_id = project_id

    def open_thread(self, staged: StagedThread) -> str | None:
        _, kind, owner, name = staged.name
        if kind == ThreadKind.EXECUTE:
            return queries.open_thread(self.project_id, owner, staged.person, name)
        chat = chats.open_thread(self.project_id, staged.person, name)
        if chat:
            self.join_profile(chat.id, staged.person)
        return chat.id if chat else None

    def find_thread(self, person: int, kind: str, owner: int, name: str) -> str | None:
        threads = ConversationThread.objects.filter(
            end_user=person, kind=kind, schema=owner or None, external_digest=digest(name)
        )
        return threads.values_list("pk", flat=True).first()

    def open_bucket(self, staged: StagedBucket) -> MemoryStore | MemoryTag | None:
        return self.store(staged.person, staged.name.pal)

    def store(self, person: int, pal: int = 0) -> MemoryStore:
        whose: dict[str, Any] = {"end_user_id": person, "pal_id": pal or None}
        return MemoryStore.objects.get_or_create(project_id=self.project_id, **whose)[0]

    def join_profile(self, thread: str, person: int) -> None:
        """With nothing to learn. Deleting a fact then withholds this thread's turns that say it."""
        now = timezone.now()
        last = Turn.objects.filter(thread=thread).aggregate(last=Max("pk"))["last"] or 0
        done = {"state": LearningState.DONE, "added_at": now, "finished_at": now}
        Learning.objects.get_or_create(
            thread_id=thread, store=self.store(person), defaults={**done, "learned_turn": last}
        )
