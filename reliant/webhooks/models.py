import uuid

from django.db import models
from django.utils import timezone

from reliant.lib.columns import JSONTextField, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project


class Event(models.TextChoices):
    SUCCESS = "execution.success", "execution.success"
    FAILED = "execution.failed", "execution.failed"
    FALLBACK = "execution.fallback", "execution.fallback"


def default_events() -> list[str]:
    return [Event.FAILED.value, Event.FALLBACK.value]


def new_delivery_id() -> str:
    return str(uuid.uuid4())


class Webhook(models.Model):
    """Changed only through `subscriptions`, which keeps `Project.webhook_events` in step."""

    id = TokenField(primary_key=True, default=new_id, editable=False)
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    # The account that existing clients name. It is given back, and selects nothing.
    user_id = models.CharField(max_length=200, blank=True)
    name = models.CharField(max_length=200)
    url = models.TextField()
    secret = models.CharField(max_length=200, blank=True, help_text="Empty sends no signature.")
    events = JSONTextField(default=default_events)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name


class State(models.TextChoices):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(models.Model):
    """One message that is owed, or was. A webhook's holds counts; a callback's can be personal."""

    id = TokenField(primary_key=True, default=new_delivery_id)
    # No constraints: a call must not lock these rows, nor fail because a webhook was just deleted.
    project = models.ForeignKey(Project, models.CASCADE, db_index=False, db_constraint=False)
    webhook = models.ForeignKey(
        Webhook, models.CASCADE, null=True, related_name="deliveries", db_constraint=False
    )
    end_user = models.ForeignKey(EndUser, models.PROTECT, null=True, related_name="deliveries")
    conversation_id = TokenField(null=True, db_index=True)
    event = models.CharField(max_length=64)
    # Only a callback's. A webhook's deliveries go wherever it points when they are sent.
    url = models.TextField(blank=True)
    # Deliveries with the same endpoint share a limit on how many are sent at once.
    endpoint = TokenField()
    # A callback's is cleared once it is delivered or given up.
    payload = JSONTextField(null=True)
    state = models.CharField(max_length=9, choices=State, default=State.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    # Null unless pending. While an attempt runs, this is when its lease ends.
    next_attempt_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(db_index=True)
    last_attempt_at = models.DateTimeField(null=True)
    last_status = models.PositiveIntegerField(null=True)
    # Our own words, never the endpoint's, which could quote the payload.
    last_error = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(
                fields=["endpoint", "next_attempt_at"],
                condition=models.Q(next_attempt_at__isnull=False),
                name="deliveries_owed",
            ),
            models.Index(
                fields=["expires_at"],
                condition=models.Q(next_attempt_at__isnull=False),
                name="deliveries_owed_by_expiry",
            ),
            models.Index(fields=["project", "created_at"], name="deliveries_by_time"),
        ]

    def __str__(self) -> str:
        return self.id
