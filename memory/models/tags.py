from django.db import models

from memory.models.buckets import Bucket, Fact, Source
from reliant.lib.columns import SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser


def new_tag_id() -> str:
    return new_id("t")


class MemoryTag(Bucket):
    """A legacy bucket, common to every conversation in the project that names it.

    With no `owner` it counts as shared. `pals.legacy.ownership` sets the three fields.
    """

    id = TokenField(primary_key=True, default=new_tag_id, editable=False)
    name = models.TextField()
    # `reliant.lib.ids.digest(name)`.
    digest = TokenField(editable=False)
    owner = models.ForeignKey(
        EndUser, models.PROTECT, null=True, related_name="owned_tags", editable=False
    )
    # An operator gave all of it to the owner, whatever its name says.
    migrated_whole = models.BooleanField(default=False, editable=False)
    # Someone other than the person in its name has used it. This outlasts their conversations.
    seen_shared = models.BooleanField(default=False, editable=False)

    class Meta:
        verbose_name = "legacy tag"
        constraints = [
            models.UniqueConstraint(fields=["project", "digest"], name="one_tag_per_name"),
            SameProject(field="owner", name="tag_in_its_owners_project"),
        ]
        indexes = [models.Index(fields=["project", "created_at", "id"], name="tags_by_date")]

    def __str__(self) -> str:
        return self.id

    @property
    def person_id(self) -> int | None:
        return self.owner_id


class TagMemory(Fact):
    bucket = models.ForeignKey(MemoryTag, models.CASCADE, related_name="facts", db_index=False)
    # Who said it. None for one added through the API, or said by an unnamed participant.
    speaker = models.ForeignKey(
        EndUser, models.PROTECT, null=True, related_name="tag_memories", editable=False
    )

    class Meta(Fact.Meta):
        verbose_name = "tag memory"
        verbose_name_plural = "tag memories"


class TagSource(Source):
    fact = models.ForeignKey(TagMemory, models.CASCADE, related_name="sources", db_index=False)
