"""Finds or makes the threads and buckets that staged turns and facts go to."""

from django.db.models import Max
from django.utils import timezone

from memory import queries, stores
from memory.importing.staged import StagedBucket, StagedThread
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
        thread = queries.open_thread(self.project_id, staged.person, name, owner or None)
        if thread and kind == ThreadKind.CHAT:
            self.join_profile(thread.id, staged.person)
        return thread.id if thread else None

    def find_thread(self, person: int, kind: str, owner: int, name: str) -> str | None:
        threads = ConversationThread.objects.filter(
            end_user=person, kind=kind, schema=owner or None, external_digest=digest(name)
        )
        return threads.values_list("pk", flat=True).first()

    def open_bucket(self, staged: StagedBucket) -> MemoryStore | MemoryTag | None:
        return self.store(staged.person, staged.name.pal)

    def store(self, person: int, pal: int = 0) -> MemoryStore:
        return stores.store_of(self.project_id, person, pal or None)[0]

    def join_profile(self, thread: str, person: int) -> None:
        """With nothing to learn. Deleting a fact then withholds this thread's turns that say it."""
        now = timezone.now()
        last = Turn.objects.filter(thread=thread).aggregate(last=Max("pk"))["last"] or 0
        done = {"state": LearningState.DONE, "added_at": now, "finished_at": now}
        Learning.objects.get_or_create(
            thread_id=thread, store=self.store(person), defaults={**done, "learned_turn": last}
        )
