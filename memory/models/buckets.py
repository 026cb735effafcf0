"""The shape that Memory Stores and legacy tags have in common."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils import timezone

from memory.models.threads import ConversationThread, Turn
from reliant.lib.columns import TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import Project


def new_memory_id() -> str:
    return new_id("m")


class Bucket(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    # Rises with every change to its pins or facts, so that caches of them can tell.
    revision = models.PositiveBigIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    if TYPE_CHECKING:
        facts: Any
        learnings: Any

    class Meta:
        abstract = True

    @property
    def person_id(self) -> int | None:
        """Whose it is. None for a shared tag."""
        raise NotImplementedError


class Origin(models.TextChoices):
    LEARNED = "learned"
    ADDED = "added", "Added through the API"
    CORRECTED = "corrected", "Corrected by hand"


class Fact(models.Model):
    """One remembered statement. It is current until `retired_at`, and history after that.

    It may have no source: one that was added, corrected, imported or migrated.
    """

    # The API's `memory_id`, unique within its bucket.
    public_id = TokenField("memory id", default=new_memory_id, editable=False)
    text = models.TextField()
    # `memory.wording.fingerprint(text)`: equal for repeats that differ in case or punctuation.
    fingerprint = TokenField(editable=False)
    # Its heading in a store's profile.
    topic = models.CharField(max_length=40, default="other")
    origin = models.CharField(max_length=10, choices=Origin, default=Origin.LEARNED)
    # It was here before any thread said it, so it outlives its sources. Learning sets this.
    stands_alone = models.BooleanField(default=False, editable=False)
    # When it was last said, not when it was learned.
    said_at = models.DateTimeField(default=timezone.now)
    # When it was first said, if it has been said again. Read `first_said_at`.
    earliest_said_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    retired_at = models.DateTimeField(null=True, editable=False)
    replaced_by = models.ForeignKey(
        "self", models.SET_NULL, null=True, related_name="replaces", editable=False
    )
    retired_by = models.ForeignKey(
        ConversationThread,
        models.PROTECT,
        null=True,
        related_name="retired_%(class)ss",
        editable=False,
    )

    if TYPE_CHECKING:
        bucket: Any
        bucket_id: str
        replaced_by_id: int | None
        replaces: Any
        sources: Any

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["bucket", "public_id"], name="one_%(class)s_per_id")
        ]
        indexes = [
            models.Index(fields=["bucket", "said_at", "id"], name="%(class)s_by_date"),
            models.Index(fields=["bucket", "fingerprint"], name="%(class)s_by_wording"),
        ]

    def __str__(self) -> str:
        return self.public_id

    @property
    def first_said_at(self) -> datetime:
        """What a relative date in its text is counted from."""
        return self.earliest_said_at or self.said_at


class Source(models.Model):
    """The participant's own words behind a fact. The row outlives its turn, without `quote`."""

    thread = models.ForeignKey(ConversationThread, models.PROTECT)
    # Whoever deletes the turn empties this. Left to Django, every deleted turn would be loaded.
    turn = models.ForeignKey(Turn, models.DO_NOTHING, null=True)
    quote = models.TextField(blank=True)
    said_at = models.DateTimeField()

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["fact", "turn"], name="one_%(class)s_per_turn")
        ]

    def __str__(self) -> str:
        return f"Source {self.pk}"

    @property
    def message_id(self) -> int | None:
        return self.turn.message_ids[0] if self.turn else None
