from django.db import models
from django.utils import timezone

from reliant.lib.columns import JSONTextField, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import Project


def new_pal_id() -> str:
    return new_id("p")


class Pal(models.Model):
    """An assistant. Deleting one only deactivates it, so that its memory can still be managed."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="pals", db_index=False)
    # The API's `pal_id`.
    public_id = TokenField("PAL id", default=new_pal_id)
    name = models.CharField(max_length=255, blank=True)
    system_prompt = models.TextField()
    context = models.TextField(blank=True, help_text="What applies to every participant.")
    greeting = models.TextField(blank=True)
    model = models.CharField(
        max_length=255, blank=True, help_text="provider:model. Empty means the server's default."
    )
    # Both are for a conversation that names its participant.
    memory_profile = models.BooleanField(default=False, db_default=False)
    memory_recall = models.BooleanField(default=False, db_default=False)
    # Video and voice settings: shown again as they were sent, and otherwise unused.
    extras = JSONTextField(default=dict, editable=False)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = "PAL"
        constraints = [
            models.UniqueConstraint(fields=["project", "public_id"], name="one_pal_per_id"),
            models.UniqueConstraint(fields=["id", "project"], name="pal_in_project"),
        ]

    def __str__(self) -> str:
        return self.name or self.public_id
