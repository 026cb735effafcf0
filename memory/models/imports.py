from django.db import models

from reliant.projects.models import EndUser


class ImportMark(models.Model):
    """An import has brought this person a turn, a fact or a pin: see `memory.importing.marks`."""

    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="+", db_index=False)
    key = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["end_user", "key"], name="one_mark_per_key")]

    def __str__(self) -> str:
        return f"Import mark {self.pk}"
