from datetime import UTC, datetime

from django.db import models

from reliant.lib.columns import TokenField
from reliant.projects.models import Project

BEGINNING = datetime(1970, 1, 1, tzinfo=UTC)


class DailyRollup(models.Model):
    """The sums of one UTC day's executions of one group. It names nobody."""

    project = models.ForeignKey(Project, models.CASCADE, db_index=False)
    day = models.DateField()
    # Empty where the `kind` has no schema.
    version_id = TokenField()
    provider = models.CharField(max_length=20)
    model = models.CharField(max_length=200)
    status = models.CharField(max_length=8)
    kind = models.CharField(max_length=10, db_default="execute")
    executions = models.BigIntegerField()
    attempts = models.BigIntegerField()
    latency_ms = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    cache_read_tokens = models.BigIntegerField(db_default=0)
    cache_write_tokens = models.BigIntegerField(db_default=0)
    unpriced_tokens = models.BigIntegerField()
    priced_usd = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "day", "version_id", "provider", "model", "status", "kind"],
                name="one_rollup_per_kind_and_day",
            )
        ]

    def __str__(self) -> str:
        return f"Rollup {self.pk}"


class RollupMark(models.Model):
    """One row. The rollups hold the executions that arrived before `until`, and no others."""

    until = models.DateTimeField(default=BEGINNING)
    # Rises with each change, so that sums worked out before it are thrown away.
    revision = models.BigIntegerField(default=0)
    next_audit_at = models.DateTimeField(default=BEGINNING)
    # The release of the price library that the rollups were priced with.
    prices = models.CharField(max_length=40, blank=True)

    def __str__(self) -> str:
        return f"Rolled up until {self.until}"
