from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from memory.models import ConversationThread, MemoryStore, MemoryTag
from pals.models.pal import Pal
from reliant.lib.columns import SameProject
from reliant.projects.models import Project


class Conversation(models.Model):
    """A text chat with a PAL. It uses one store, or any number of tags, or no memory.

    Its thread has the same id, and holds who took part, what was said and what is learned from it.
    """

    thread = models.OneToOneField(
        ConversationThread, models.CASCADE, primary_key=True, db_column="id", editable=False
    )
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    pal = models.ForeignKey(Pal, models.PROTECT, related_name="conversations", verbose_name="PAL")
    store = models.ForeignKey(MemoryStore, models.SET_NULL, null=True, related_name="conversations")
    tags = models.ManyToManyField(MemoryTag, related_name="conversations")
    name = models.TextField(blank=True)
    # The request's `conversational_context`.
    context = models.TextField(blank=True)
    callback_url = models.TextField(blank=True)
    # It opened with the PAL's greeting.
    greeted = models.BooleanField(db_default=False)
    created_at = models.DateTimeField(default=timezone.now)
    # Replies that it could go idle waiting for, and the time by which the last will have come.
    awaited_replies = models.PositiveIntegerField(db_default=0)
    awaited_until = models.DateTimeField(null=True)
    # When its `max_call_duration` runs out.
    expires_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    shutdown_reason = models.CharField(max_length=40, blank=True)
    # Deleted without `hard`: the API no longer shows it, and its facts stay.
    hidden_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [SameProject(field="pal", name="conversation_in_its_pals_project")]
        indexes = [
            models.Index(fields=["project", "created_at", "thread"], name="conversations_by_date"),
            models.Index(fields=["created_at"], condition=Q(ended_at=None), name="still_active"),
        ]

    def __str__(self) -> str:
        return self.thread_id

    @property
    def status(self) -> str:
        return "ended" if self.ended_at else "active"

    @property
    def updated_at(self) -> datetime:
        return self.ended_at or self.thread.last_active_at

    @property
    def message_count(self) -> int:
        """With those that retention has cleared."""
        return 2 * (self.thread.turn_count + self.thread.deleted_turn_count) - self.greeted

    @property
    def tag_names(self) -> list[str]:
        return sorted(tag.name for tag in self.tags.all())

    @property
    def summary(self) -> str:
        """Its store's. A profile keeps one of its own."""
        learnings = self.thread.learnings.all()
        return "".join(learning.summary for learning in learnings if not learning.for_profile)

    @property
    def learning_state(self) -> str | None:
        """The state that most needs attention among its learnings. None if it has no memory."""
        states = {learning.state for learning in self.thread.learnings.all()}
        urgency = ("failed", "running", "pending", "open", "done")
        return next((state for state in urgency if state in states), None)
