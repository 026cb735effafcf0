from django.db import models
from django.db.models import Q
from django.utils import timezone

from reliant.lib.columns import JSONTextField, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project


def new_receipt_id() -> str:
    return new_id("r")


class Action(models.TextChoices):
    ERASE = "erase"
    EXPORT = "export"
    OPT_OUT = "opt_out", "Opt-out"
    OPT_IN = "opt_in", "Opt-in"


CONSENT_ACTIONS = (Action.OPT_OUT, Action.OPT_IN)


class ActorKind(models.TextChoices):
    KEY = "key", "API key"
    STAFF = "staff", "Staff user"
    COMMAND = "command"


class Receipt(models.Model):
    """Proof of an erasure, an export or a choice. It outlives the person, so it never has their id.

    An erasure's receipt is also the record of what that erasure still owes.
    """

    id = TokenField(primary_key=True, default=new_receipt_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, related_name="receipts", db_index=False)
    action = models.CharField(max_length=7, choices=Action)
    # The person's id, hashed under the project's `receipt_key`.
    subject_hash = TokenField()
    # On a choice's: their row's digest under that key, for a backup that has never seen them.
    sealed_digest = TokenField(blank=True, db_default="", default="")
    actor_kind = models.CharField(max_length=7, choices=ActorKind)
    # A key's prefix, a user name or a command's name.
    actor = models.CharField(max_length=150)
    # How many of each of `holdings.LABELS` have been deleted so far, or were exported.
    counts = JSONTextField(default=dict)
    # Items of `unattributed.Leftover`.
    unattributed = JSONTextField(default=list)
    # The fields of `ties.Ties`. None on an export's, and on an erasure's from an earlier release.
    ties = JSONTextField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    completed_at = models.DateTimeField(null=True)
    # The marked row, until it is deleted.
    erasing = models.OneToOneField(EndUser, models.SET_NULL, null=True, related_name="+")
    # The rows are deleted, and only the rebuilding of SQLite's file is left.
    vacuum_owed = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["project", "created_at", "id"], name="receipts_by_time"),
            models.Index(fields=["project", "subject_hash"], name="receipts_by_subject"),
            models.Index(
                fields=["created_at"], condition=Q(completed_at=None), name="receipts_unfinished"
            ),
            models.Index(
                fields=["created_at"], condition=Q(vacuum_owed=True), name="receipts_owing_vacuum"
            ),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def status(self) -> str:
        """An export that was cut off stays "incomplete"; an erasure is always seen through."""
        if self.completed_at:
            return "complete"
        return "in_progress" if self.action == Action.ERASE else "incomplete"


class RetentionProgress(models.Model):
    """How far retention has come in a project, so that a sweep reads only what may be due."""

    project = models.OneToOneField(
        Project, models.CASCADE, primary_key=True, related_name="retention"
    )
    # No execution older than this has content.
    executions_from = models.DateTimeField(null=True)
    # The latest pass over threads: its setting, and when it began.
    memory_days = models.PositiveIntegerField(null=True)
    pass_began_at = models.DateTimeField(null=True)
    # Turns after this one were stored since, and may be back-dated.
    newest_turn = models.BigIntegerField(default=0)
    # Whether that pass is still going, and the last thread that it has done.
    passing = models.BooleanField(default=False)
    cursor_at = models.DateTimeField(null=True)
    cursor_id = TokenField(blank=True)

    class Meta:
        verbose_name_plural = "retention progress"

    def __str__(self) -> str:
        return f"Retention of project {self.pk}"
