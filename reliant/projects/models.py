import secrets

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from reliant.lib.columns import TokenField
from reliant.lib.masking import DEFAULT_KINDS

MAX_RETENTION_DAYS = 36500


def new_secret() -> str:
    return secrets.token_hex(32)


class Project(models.Model):
    name = models.CharField(max_length=100, unique=True)
    members = models.ManyToManyField(
        settings.AUTH_USER_MODEL,
        blank=True,
        related_name="projects",
        help_text="Staff who see this project in the dashboard. Superusers see every project.",
    )
    memory_retention_days = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_RETENTION_DAYS)],
        help_text="Turns, transcripts and quotes are cleared after this long. Empty keeps them.",
    )
    execution_retention_days = models.PositiveIntegerField(
        default=30,
        validators=[MaxValueValidator(MAX_RETENTION_DAYS)],
        help_text="Logged prompts and outputs are cleared after this long. 0 never stores them.",
    )
    allowed_models = models.TextField(
        blank=True,
        db_default="",
        default="",
        help_text="One provider:model on each line, or provider:* for all of a provider's. No "
        "call, fallback, PAL or learning uses any other. Empty allows every model.",
    )
    # Keys of `reliant.lib.masking.KINDS`, with spaces between them.
    masked_kinds = models.TextField(db_default=DEFAULT_KINDS, default=DEFAULT_KINDS, editable=False)
    # Keys the hash that stands for a person on a privacy receipt.
    receipt_key = TokenField(default=new_secret, editable=False)
    # Signs what is sent to a conversation's callback_url.
    callback_secret = TokenField(default=new_secret, editable=False)
    # What the active webhooks subscribe to, so that a call learns it without another query.
    webhook_events = models.TextField(default="", blank=True, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        return self.name


class ApiKey(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="keys")
    name = models.CharField(max_length=100, blank=True)
    digest = TokenField(unique=True, editable=False)
    prefix = models.CharField(max_length=12, editable=False)
    can_manage = models.BooleanField(
        default=False,
        help_text="Every key can call models, add to memory and read what a model would be shown. "
        "This one can also list, change or delete what is stored, and use the privacy routes.",
    )
    rate_limit = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="Requests a minute, over all servers. Empty means no limit.",
    )
    rate_minute = models.BigIntegerField(default=0, editable=False)
    rate_count = models.PositiveIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        verbose_name = "API key"

    def __str__(self) -> str:
        return f"{self.prefix}…"


class EndUser(models.Model):
    """A person. Everything personal hangs from this row, and every writer locks it first.

    Erasure sets `erased_at` and frees the identifier at once, and deletes the row last.
    """

    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    # Empty if the row only keeps an opt-out: see `reliant.privacy.consent`.
    identifier = models.TextField()
    digest = TokenField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    erased_at = models.DateTimeField(null=True)
    # Their calls are answered, but no memory is read for them and nothing they say is stored.
    opted_out = models.BooleanField(db_default=False, default=False, editable=False)

    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"
        constraints = [
            models.UniqueConstraint(fields=["project", "digest"], name="one_person_per_identifier"),
            models.UniqueConstraint(fields=["id", "project"], name="person_in_project"),
        ]
        indexes = [
            models.Index(
                fields=["id"],
                condition=models.Q(erased_at__isnull=False),
                name="people_being_erased",
            ),
            models.Index(fields=["project", "created_at", "id"], name="people_by_arrival"),
            models.Index(
                fields=["project"], condition=models.Q(opted_out=True), name="people_opted_out"
            ),
        ]

    def __str__(self) -> str:
        return f"Person {self.pk}"


class KeyBinding(models.Model):
    """The key reaches this person's profile and nothing else. It is erased with them."""

    key = models.OneToOneField(ApiKey, models.CASCADE, primary_key=True, related_name="binding")
    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="key_bindings")

    def __str__(self) -> str:
        return f"Binding {self.pk}"


class DeletedTag(models.Model):
    """A legacy tag that was a person's, or was migrated to them in part, when it was deleted.

    A backup can bring it back from before that was known, so their erasure's receipt names it.
    """

    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="deleted_tags")
    tag_id = TokenField()
    was_theirs = models.BooleanField()
    deleted_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.tag_id
