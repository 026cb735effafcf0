from datetime import datetime

from django.db import models
from django.db.models import Q

from memory.models.stores import MemoryStore
from memory.models.tags import MemoryTag
from memory.models.threads import ConversationThread
from reliant.lib.columns import JSONTextField, TokenField


class LearningState(models.TextChoices):
    OPEN = "open", "Waiting for the conversation to end"
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


UNFINISHED = [state for state in LearningState if state != LearningState.DONE]


class Learning(models.Model):
    """What one store or tag learns from one thread. It exists from the thread's start.

    A profile's exists from the first turn that is for it, and opens again: see `learning.ongoing`.
    """

    thread = models.ForeignKey(ConversationThread, models.CASCADE, related_name="learnings")
    store = models.ForeignKey(
        MemoryStore, models.CASCADE, null=True, related_name="learnings", db_index=False
    )
    tag = models.ForeignKey(
        MemoryTag, models.CASCADE, null=True, related_name="learnings", db_index=False
    )
    # For a profile: the one that last answered in the thread, as provider:model, or empty if none
    # has. A conversation is learned by its PAL's model instead.
    model = models.CharField(max_length=255, blank=True)
    # The thread's entry in the store's timeline. A tag has none.
    summary = models.TextField(blank=True)
    state = models.CharField(max_length=7, choices=LearningState, default=LearningState.OPEN)
    # Why the last try failed. It never quotes the thread or the model.
    error = models.TextField(blank=True)
    # Tries since it last made progress.
    tries = models.PositiveSmallIntegerField(default=0)
    # Claims that had no quote, or that the check did not support.
    rejected_claims = models.PositiveIntegerField(default=0, db_default=0)
    # How far it has come: the last turn learned whole, and the characters learned of the next.
    learned_until = models.DateTimeField(null=True)
    learned_turn = models.BigIntegerField(default=0)
    learned_chars = models.PositiveIntegerField(default=0)
    # Names the worker that may write the next result.
    lease = TokenField(blank=True)
    # When it may next be taken up: after a pause, or once a lease has run out.
    due_at = models.DateTimeField(null=True)
    # Facts deleted before it was done, and emptied once it is: `at` gives the time of deletion by
    # fingerprint, and `texts` their wordings by the thread that they came from.
    forgotten = JSONTextField(default=dict)
    # When the thread was closed, which is its place in the queue.
    queued_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    # Only a profile's has these: when its latest turn came, and how many have since it was queued.
    added_at = models.DateTimeField(null=True)
    added_turns = models.PositiveIntegerField(db_default=0)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(store=None, tag__isnull=False) | Q(store__isnull=False, tag=None),
                name="learning_has_one_bucket",
            ),
            models.UniqueConstraint(
                fields=["thread", "store"],
                condition=Q(added_at__isnull=False),
                name="profile_learns_a_thread_once",
            ),
        ]
        indexes = [
            models.Index(fields=["store", "state", "queued_at"], name="learning_by_store"),
            models.Index(fields=["tag", "state", "queued_at"], name="learning_by_tag"),
            models.Index(fields=["state", "due_at"], name="learning_by_state"),
        ]

    def __str__(self) -> str:
        return f"Learning {self.pk}"

    @property
    def for_profile(self) -> bool:
        return self.added_at is not None

    @property
    def summary_date(self) -> datetime:
        """A profile's summary follows a thread that may go on for years."""
        return (self.for_profile and self.learned_until) or self.thread.created_at
