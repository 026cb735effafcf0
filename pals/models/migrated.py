from django.db import models
from django.utils import timezone

from memory.models import MemoryStore, TagMemory
from pals.models.pal import Pal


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
