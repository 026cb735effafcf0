import json
from datetime import datetime
from typing import Any

from django.db import models

from reliant.lib.columns import SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project
from schemas.models import Schema


class ConversationThread(models.Model):
    """One memory. The database holds its scope: project, schema, person and external id."""

    id = TokenField(primary_key=True, default=new_id)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    schema = models.ForeignKey(Schema, models.PROTECT)
    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="threads", db_index=False)
    # Empty for the default thread.
    external_id = models.TextField(blank=True)
    external_digest = TokenField()
    turn_count = models.PositiveIntegerField(default=0)
    # Rises whenever turns change other than by being added, so caches of them can tell.
    revision = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField()
    last_active_at = models.DateTimeField()

    class Meta:
        verbose_name = "thread"
        constraints = [
            models.UniqueConstraint(
                fields=["end_user", "schema", "external_digest", "project"],
                name="one_thread_per_scope",
            ),
            SameProject(field="schema", name="thread_in_its_schemas_project"),
            SameProject(field="end_user", name="thread_in_its_persons_project"),
        ]
        indexes = [
            # The columns after the id let a page be counted and found without reading rows.
            models.Index(
                fields=["project", "last_active_at", "id", "end_user", "schema"],
                name="threads_by_activity",
            ),
            # Without it, SQLite checks each deleted person against all of the project's threads.
            models.Index(fields=["end_user", "project"], name="threads_by_person"),
        ]

    def __str__(self) -> str:
        return self.id


class Turn(models.Model):
    thread = models.ForeignKey(
        ConversationThread, models.PROTECT, related_name="turns", db_index=False
    )
    input = models.TextField()
    # JSON, unless `output_truncated`: then the start of it and a cut mark.
    output = models.TextField()
    truncated = models.BooleanField(default=False)
    output_truncated = models.BooleanField(default=False)
    execution_id = TokenField(null=True)
    # Tells an import that it has brought this turn before: see memory.importing.staging.
    import_key = models.BigIntegerField(null=True, editable=False)
    # When the request arrived, not when the model answered.
    created_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(fields=["thread", "created_at", "id"], name="turns_in_order")]
        constraints = [
            models.UniqueConstraint(
                fields=["thread", "import_key"],
                condition=models.Q(import_key__isnull=False),
                name="turn_imported_once",
            )
        ]

    def __str__(self) -> str:
        return f"Turn {self.pk}"

    @property
    def place(self) -> tuple[datetime, int]:
        """What a thread's turns are ordered by."""
        return self.created_at, self.pk

    @property
    def output_value(self) -> Any:
        """The validated JSON or, if that was cut, the marked text that is left of it."""
        return self.output if self.output_truncated else json.loads(self.output)
