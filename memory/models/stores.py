from typing import Any

from django.db import models
from django.utils import timezone

from memory.models.buckets import Bucket, Fact, Source
from reliant.lib.columns import SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser

MAX_PINS = 30
MAX_PIN_CHARS = 500


def new_store_id() -> str:
    return new_id("ms")


def new_pin_id() -> str:
    return new_id("pm")


class MemoryStore(Bucket):
    """What one PAL remembers of one participant, whose tag is `end_user.identifier`.

    With no PAL it is the person's profile: see `memory.profiles`.
    """

    id = TokenField(primary_key=True, default=new_store_id, editable=False)
    pal = models.ForeignKey(
        "pals.Pal", models.PROTECT, null=True, related_name="stores", verbose_name="PAL"
    )
    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="stores", db_index=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["end_user", "pal"], name="one_store_per_relationship"),
            models.UniqueConstraint(
                fields=["end_user"], condition=models.Q(pal=None), name="one_profile_each"
            ),
            SameProject(field="pal", name="store_in_its_pals_project"),
            SameProject(field="end_user", name="store_in_its_persons_project"),
        ]
        indexes = [models.Index(fields=["project", "created_at", "id"], name="stores_by_date")]

    def __str__(self) -> str:
        return self.id

    @property
    def person_id(self) -> int:
        return self.end_user_id

    @property
    def is_profile(self) -> bool:
        return self.pal_id is None

    @property
    def timeline(self) -> models.QuerySet[Any]:
        """The learnings that have summarised their thread, newest first.

        Once a fact from a thread is retired, its summary may say what is no longer so.
        """
        outdated = StoreSource.objects.filter(
            thread=models.OuterRef("thread"), fact__bucket=self.pk, fact__retired_at__isnull=False
        )
        summarised: models.QuerySet[Any] = self.learnings.exclude(summary="")
        summarised = summarised.filter(~models.Exists(outdated))
        return summarised.order_by("-queued_at", "-thread_id")


class PinnedMemory(models.Model):
    """Written by the developer, always shown to the model, and never changed by learning."""

    id = TokenField(primary_key=True, default=new_pin_id, editable=False)
    store = models.ForeignKey(MemoryStore, models.CASCADE, related_name="pins")
    text = models.TextField(max_length=MAX_PIN_CHARS)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name_plural = "pinned memories"
        ordering = ["created_at", "id"]

    def __str__(self) -> str:
        return self.id


class StoreFact(Fact):
    bucket = models.ForeignKey(MemoryStore, models.CASCADE, related_name="facts", db_index=False)

    class Meta(Fact.Meta):
        verbose_name = "learned fact"


class StoreSource(Source):
    fact = models.ForeignKey(StoreFact, models.CASCADE, related_name="sources", db_index=False)
