from django.db import models
from django.utils import timezone

from reliant.lib.columns import JSONTextField, SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project
from schemas.metrics import models as _metrics  # noqa: F401 (registers its tables with this app)

DEFAULT_QUALITY_THRESHOLD = 0.7


class Schema(models.Model):
    """What outlives a version: the slug, the memory settings and, through them, the threads."""

    project = models.ForeignKey(Project, models.PROTECT)
    slug = models.CharField(max_length=100)
    latest = models.ForeignKey("SchemaVersion", models.PROTECT, null=True, related_name="+")
    memory_enabled = models.BooleanField(
        default=False, help_text="Every call that has an end_user_id uses memory."
    )
    memory_window = models.PositiveIntegerField(
        default=10, help_text="How many of the latest turns the model is shown."
    )
    memory_recall = models.BooleanField(
        default=False, help_text="Also show the older turns that matter to each prompt."
    )
    # Calls with memory also read the person's profile, and are learned into it.
    memory_profile = models.BooleanField(default=False, db_default=False)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["project", "slug"],
                condition=models.Q(is_active=True),
                name="one_active_schema_per_slug",
            ),
            models.UniqueConstraint(fields=["id", "project"], name="schema_in_project"),
            models.CheckConstraint(
                condition=models.Q(memory_window__gte=1), name="window_has_turns"
            ),
        ]

    def __str__(self) -> str:
        return self.slug


class SchemaVersion(models.Model):
    """Never changes once saved, so each process compiles it once."""

    id = TokenField(primary_key=True, default=new_id)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    schema = models.ForeignKey(Schema, models.PROTECT, related_name="versions", db_index=False)
    # The same as `id`, unless the caller brought an id of their own.
    public_id = TokenField()
    number = models.PositiveIntegerField()
    name = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    definition = JSONTextField()
    system_prompt = models.TextField(blank=True)
    examples = JSONTextField(default=list)
    safe_fallback = JSONTextField(null=True)
    fallback_providers = JSONTextField(default=list)
    quality_criteria = models.TextField(blank=True)
    quality_threshold = models.FloatField(default=DEFAULT_QUALITY_THRESHOLD)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "public_id"], name="one_version_per_id"),
            models.UniqueConstraint(fields=["schema", "number"], name="one_version_per_number"),
            SameProject(field="schema", name="version_in_its_schemas_project"),
        ]

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"


class Status(models.TextChoices):
    SUCCESS = "SUCCESS"
    FALLBACK = "FALLBACK"
    FAILED = "FAILED"


class CallKind(models.TextChoices):
    EXECUTE = "execute"
    REPLY = "reply", "A PAL's reply"
    RELAY = "relay", "A relayed call"
    LEARNING = "learning"


class Execution(models.Model):
    """One use of a model. Whatever anyone said is in `content` alone; the rest is counts."""

    id = TokenField(primary_key=True)
    # Neither is ever deleted, and a constraint would make every call lock the same two rows.
    project = models.ForeignKey(Project, models.PROTECT, db_index=False, db_constraint=False)
    version = models.ForeignKey(
        SchemaVersion, models.PROTECT, null=True, db_index=False, db_constraint=False
    )
    # Only an execute call has a version and content.
    kind = models.CharField(max_length=10, choices=CallKind, db_default="execute")
    end_user = models.ForeignKey(EndUser, models.PROTECT, null=True, db_index=False)
    conversation_id = TokenField(null=True)
    status = models.CharField(max_length=8, choices=Status)
    provider = models.CharField(max_length=20)
    model = models.CharField(max_length=200)
    attempts = models.PositiveIntegerField()
    latency_ms = models.PositiveIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    # Of the input tokens, those read from the provider's cache and those written to it.
    cache_read_tokens = models.BigIntegerField(db_default=0)
    cache_write_tokens = models.BigIntegerField(db_default=0)
    quality_score = models.FloatField(null=True)
    # The shapes of these three are in schemas.log.
    attempt_log = JSONTextField()
    content = JSONTextField(null=True)
    memory = JSONTextField(null=True)
    created_at = models.DateTimeField()

    class Meta:
        indexes = [
            # The columns after the id let a filtered page be found without reading rows.
            models.Index(
                fields=["project", "created_at", "id", "status", "version", "kind"],
                name="executions_by_time",
            ),
            models.Index(fields=["version", "created_at", "id"], name="executions_by_version"),
            models.Index(fields=["end_user", "created_at", "id"], name="executions_by_person"),
            # A conversation's calls need not name a person.
            models.Index(
                fields=["conversation_id"],
                condition=models.Q(version=None),
                name="executions_by_conversation",
            ),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def used_safe_fallback(self) -> bool:
        """Its output is the schema's own text. A fallback provider's answer has the same status."""
        return self.status == Status.FALLBACK and self.attempt_log[-1]["outcome"] != "valid"
