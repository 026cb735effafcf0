"""Makes the conversations and tags of a person's export that is being imported."""

from typing import Any, NamedTuple

from memory.importing.places import Places
from memory.importing.staged import StagedBucket, StagedThread
from memory.models import (
    ConversationThread,
    Learning,
    LearningState,
    MemoryStore,
    MemoryTag,
    Party,
    ThreadKind,
)
from pals.legacy import ownership, tags
from pals.models import Conversation
from reliant.lib.ids import digest


class ConversationDetails(NamedTuple):
    """A conversation, apart from its messages."""

    fields: dict[str, Any]
    uses_store: bool
    tag_names: list[str]
    summary: str


class Restoring(Places):
    def open_thread(self, staged: StagedThread) -> str | None:
        if staged.name.kind != ThreadKind.PAL:
            return super().open_thread(staged)
        identifier, _, pal, thread_id = staged.name
        details: ConversationDetails = staged.details
        began, ended = details.fields["created_at"], details.fields["ended_at"]
        thread, is_new = ConversationThread.objects.get_or_create(
            pk=thread_id,
            project_id=self.project_id,
            kind=ThreadKind.PAL,
            end_user_id=staged.person,
            defaults={
                "external_digest": digest(""),
                "closed": True,
                "created_at": began,
                "last_active_at": ended,
            },
        )
        if not is_new:
            return thread_id
        opened = (self._tag(staged.person, identifier, name) for name in details.tag_names)
        its_tags = list(filter(None, opened))
        store = self.store(staged.person, pal) if details.uses_store else None
        conversation = Conversation.objects.create(
            thread=thread, project_id=self.project_id, pal_id=pal, store=store, **details.fields
        )
        conversation.tags.add(*its_tags)
        ownership.settle_owners(
            self.project_id, its_tags, ownership.Use(identifier, pal), staged.person
        )
        Party.objects.create(thread=thread, end_user_id=staged.person)
        # Its facts come with it, so nothing is learned again.
        done = {"state": LearningState.DONE, "queued_at": ended, "finished_at": ended}
        for tag in its_tags:
            Learning.objects.create(thread=thread, tag=tag, **done)
        if store:
            Learning.objects.create(thread=thread, store=store, summary=details.summary, **done)
        return thread_id

    def find_thread(self, person: int, kind: str, owner: int, name: str) -> str | None:
        if kind != ThreadKind.PAL:
            return super().find_thread(person, kind, owner, name)
        return (
            name if ConversationThread.objects.filter(pk=name, end_user=person).exists() else None
        )

    def open_bucket(self, staged: StagedBucket) -> MemoryStore | MemoryTag | None:
        if staged.name.tag:
            return self._tag(staged.person, staged.name.identifier, staged.name.tag)
        return super().open_bucket(staged)

    def _tag(self, person: int, identifier: str, name: str) -> MemoryTag | None:
        """None if it is not theirs alone."""
        if not tags.find_tag(self.project_id, name):
            new = MemoryTag(project_id=self.project_id, name=name, digest=digest(name))
            new.migrated_whole, new.owner_id = named_owner(new) != identifier, person
            MemoryTag.objects.bulk_create([new], ignore_conflicts=True)
        [tag] = tags.ensure_tags(self.project_id, [name])
        return tag if tag.owner_id == person else None


def named_owner(tag: MemoryTag) -> str | None:
    return ownership.participants_by_name(tag.project_id, [tag]).get(tag.pk)
