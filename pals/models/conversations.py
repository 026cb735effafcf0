from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from pals.models.pal import Pal
from pals.models.stores import MemoryStore
from pals.models.tags import MemoryTag
from reliant.lib.columns import JSONTextField, SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project


class LearningState(models.TextChoices):
    OPEN = "open", "Waiting for the conversation to end"
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Conversation(models.Model):
    """A text chat with a PAL. It uses one store, or any number of tags, or no memory."""

    id = TokenField(primary_key=True, default=new_id, editable=False)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    pal = models.ForeignKey(Pal, models.PROTECT, related_name="conversations", verbose_name="PAL")
    # The participant, where the request named one. They are always among `people` too.
    end_user = models.ForeignKey(
        EndUser, models.PROTECT, null=True, related_name="named_conversations"
    )
    people = models.ManyToManyField(EndUser, through="Party", related_name="conversations")
    store = models.ForeignKey(MemoryStore, models.SET_NULL, null=True, related_name="conversations")
    tags = models.ManyToManyField(MemoryTag, related_name="conversations")
    name = models.TextField(blank=True)
    # The request's `conversational_context`.
    context = models.TextField(blank=True)
    callback_url = models.TextField(blank=True)
    # Its entry in the store's timeline, written by learning.
    summary = models.TextField(blank=True)
    # Stays when retention clears the messages.
    message_count = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    last_active_at = models.DateTimeField(default=timezone.now)
    # When its `max_call_duration` runs out.
    expires_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    shutdown_reason = models.CharField(max_length=40, blank=True)
    # Deleted without `hard`: the API no longer shows it, and its facts stay.
    hidden_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            SameProject(field="pal", name="conversation_in_its_pals_project"),
            SameProject(field="end_user", name="conversation_in_its_persons_project"),
        ]
        indexes = [
            models.Index(fields=["project", "created_at", "id"], name="conversations_by_date"),
            models.Index(fields=["created_at"], condition=Q(ended_at=None), name="still_active"),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def status(self) -> str:
        return "ended" if self.ended_at else "active"

    @property
    def updated_at(self) -> datetime:
        return self.ended_at or self.last_active_at

    @property
    def learning_state(self) -> str | None:
        """The state that most needs attention among `learnings`. None where there is no memory."""
        states = {learning.state for learning in self.learnings.all()}
        urgency = ("failed", "running", "pending", "open", "done")
        return next((state for state in urgency if state in states), None)


class Party(models.Model):
    """The conversation is this person's, and is erased with them."""

    conversation = models.ForeignKey(
        Conversation, models.CASCADE, related_name="parties", db_index=False
    )
    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="parties")

    class Meta:
        verbose_name_plural = "parties"
        constraints = [
            models.UniqueConstraint(fields=["conversation", "end_user"], name="one_party_each")
        ]

    def __str__(self) -> str:
        return f"Party {self.pk}"


class Role(models.TextChoices):
    USER = "user"
    ASSISTANT = "assistant"


class Message(models.Model):
    conversation = models.ForeignKey(
        Conversation, models.CASCADE, related_name="messages", db_index=False
    )
    role = models.CharField(max_length=9, choices=Role)
    content = models.TextField()
    # When the request arrived. A reply has the time of the message that it answers.
    created_at = models.DateTimeField()

    class Meta:
        ordering = ["created_at", "id"]
        indexes = [
            models.Index(fields=["conversation", "created_at", "id"], name="messages_in_order")
        ]

    def __str__(self) -> str:
        return f"Message {self.pk}"


class Learning(models.Model):
    """What one conversation owes to one store or tag. It exists from the conversation's start."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="learnings")
    store = models.ForeignKey(
        MemoryStore, models.CASCADE, null=True, related_name="learnings", db_index=False
    )
    tag = models.ForeignKey(
        MemoryTag, models.CASCADE, null=True, related_name="learnings", db_index=False
    )
    state = models.CharField(max_length=7, choices=LearningState, default=LearningState.OPEN)
    # Why the last try failed. It never quotes the conversation or the model.
    error = models.TextField(blank=True)
    # Tries since it last made progress.
    tries = models.PositiveSmallIntegerField(default=0)
    # How far it has come: the last message learned whole, and characters learned of the next.
    learned_until = models.DateTimeField(null=True)
    learned_message = models.BigIntegerField(default=0)
    learned_chars = models.PositiveIntegerField(default=0)
    # Names the worker that may write the next result.
    lease = TokenField(blank=True)
    # When it may next be taken up: after a pause, or once a lease has run out.
    due_at = models.DateTimeField(null=True)
    # Facts deleted before it was done, and emptied once it is: `at` gives the time of deletion by
    # fingerprint, and `texts` their wordings by the conversation that they came from.
    forgotten = JSONTextField(default=dict)
    # When the conversation ended, which is its place in the queue.
    queued_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(store=None, tag__isnull=False) | Q(store__isnull=False, tag=None),
                name="learning_has_one_bucket",
            )
        ]
        indexes = [
            models.Index(fields=["store", "state", "queued_at"], name="learning_by_store"),
            models.Index(fields=["tag", "state", "queued_at"], name="learning_by_tag"),
            models.Index(fields=["state", "due_at"], name="learning_by_state"),
        ]

    def __str__(self) -> str:
        return f"Learning {self.pk}"
