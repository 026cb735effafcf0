from django.db import models
from django.utils import timezone

from pals.models.buckets import Bucket, Fact, Source
from pals.models.pal import Pal
from pals.models.stores import MemoryStore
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


class MigratedMemory(models.Model):
    """Notes that a tag's memory was copied to a store or, with no store, to a PAL's context.

    A repeated migration skips it, even if the copy has since been changed or deleted.
    """

    memory = models.ForeignKey(TagMemory, models.CASCADE, related_name="migrations")
    pal = models.ForeignKey(Pal, models.PROTECT, related_name="+", db_index=False)
    store = models.ForeignKey(MemoryStore, models.CASCADE, null=True, related_name="migrations")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "migrated memories"
        constraints = [
            models.UniqueConstraint(fields=["memory", "store"], name="one_copy_per_store"),
            models.UniqueConstraint(
                fields=["memory", "pal"], condition=models.Q(store=None), name="one_copy_per_pal"
            ),
        ]

    def __str__(self) -> str:
        return f"Migrated memory {self.pk}"
