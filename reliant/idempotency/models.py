from django.db import models
from django.utils import timezone

from reliant.lib.columns import JSONTextField, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project


class IdempotencyKey(models.Model):
    """Running (no `status` yet), answered, or forgotten (no `fingerprint`: a bare hash)."""

    id = TokenField(primary_key=True, default=new_id)
    # A constraint would make every keyed call lock the same row.
    project = models.ForeignKey(Project, models.CASCADE, db_index=False, db_constraint=False)
    digest = TokenField()
    # Of the route and the body, keyed with the Idempotency-Key, which is itself never stored.
    fingerprint = TokenField(null=True)
    end_user = models.ForeignKey(
        EndUser, models.PROTECT, null=True, related_name="idempotency_keys"
    )
    # A thread's or a PAL conversation's.
    conversation_id = TokenField(null=True, db_index=True)
    status = models.PositiveSmallIntegerField(null=True)
    reply = JSONTextField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    answered_at = models.DateTimeField(null=True)
    # While running, the end of a short lease that its server keeps renewing.
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "digest"], name="one_claim_per_key")
        ]

    def __str__(self) -> str:
        return self.id
