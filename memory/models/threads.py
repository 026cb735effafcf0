import json
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models

from reliant.lib.columns import SameProject, TokenField
from reliant.lib.ids import new_id
from reliant.projects.models import EndUser, Project
from reliant.projects.people import being_erased, opted_out
from schemas.models import Schema

ROLES = ("user", "assistant")


class ThreadKind(models.TextChoices):
    # One for each schema, person and external id.
    EXECUTE = "execute"
    # One for each conversation with a PAL, which has the same id.
    PAL = "pal", "PAL"
    # One for each person and external id, with no schema and no PAL: see `memory.chats`.
    CHAT = "chat"


# Those that stand by themselves. A PAL's is shown, counted and deleted as its conversation.
PLAIN_THREADS = (ThreadKind.EXECUTE, ThreadKind.CHAT)


class Withheld(models.IntegerChoices):
    """Why a turn reaches no other thread's prompt, and is not recalled: see memory.withholding."""

    NO = 0
    # It was said before a fact was deleted or corrected, and may say it in other words.
    UNTIL_LEARNED = 1
    FOR_GOOD = 2


class ConversationThread(models.Model):
    """The turns of one chat, in order. The database holds its scope."""

    id = TokenField(primary_key=True, default=new_id)
    project = models.ForeignKey(Project, models.PROTECT, db_index=False)
    kind = models.CharField(max_length=10, choices=ThreadKind, db_default="execute")
    schema = models.ForeignKey(Schema, models.PROTECT, null=True)
    # Who is speaking. A conversation with a PAL need not say.
    end_user = models.ForeignKey(
        EndUser, models.PROTECT, null=True, related_name="threads", db_index=False
    )
    # Empty for the default thread.
    external_id = models.TextField(blank=True)
    external_digest = TokenField()
    turn_count = models.PositiveIntegerField(default=0)
    deleted_turn_count = models.PositiveIntegerField(db_default=0)
    # It takes no more turns.
    closed = models.BooleanField(db_default=False)
    # Rises whenever turns change other than by being added, so caches of them can tell.
    revision = models.PositiveIntegerField(default=0)
    # Someone deleted its summary, so learning writes no other.
    summary_deleted = models.BooleanField(db_default=False, editable=False)
    # A turn that began by then, and is stored later, was answered with a fact that has since gone.
    withheld_until = models.DateTimeField(null=True, editable=False)
    # The `memory.clues` to such facts that its own turns hold, which later replies may repeat.
    withheld_clues = models.TextField(db_default="", editable=False)
    created_at = models.DateTimeField()
    last_active_at = models.DateTimeField()

    class Meta:
        verbose_name = "thread"
        constraints = [
            models.UniqueConstraint(
                fields=["end_user", "schema", "external_digest", "project"],
                name="one_thread_per_scope",
            ),
            models.UniqueConstraint(
                fields=["end_user", "external_digest", "project"],
                condition=models.Q(kind="chat"),
                name="one_chat_per_scope",
            ),
            SameProject(field="schema", name="thread_in_its_schemas_project"),
            SameProject(field="end_user", name="thread_in_its_persons_project"),
        ]
        indexes = [
            # The columns after the id let a page be counted and found without reading rows.
            models.Index(
                fields=["project", "last_active_at", "id", "end_user", "schema", "kind"],
                name="threads_by_activity",
            ),
            # Without it, SQLite checks each deleted person against all of the project's threads.
            models.Index(fields=["end_user", "project"], name="threads_by_person"),
        ]

    def __str__(self) -> str:
        return self.id

    def is_opted_out(self) -> bool:
        """Whether its person, or any of its parties, has turned memory off."""
        people = {self.end_user_id or 0, *self.parties.values_list("end_user", flat=True)}
        return opted_out().filter(pk__in=people).exists()


class Party(models.Model):
    """A conversation's thread is this person's, and is erased with them.

    That is whoever it names or, if it names nobody, the owner of a legacy tag that it uses.
    """

    thread = models.ForeignKey(
        ConversationThread, models.CASCADE, related_name="parties", db_index=False
    )
    end_user = models.ForeignKey(EndUser, models.PROTECT, related_name="parties")

    class Meta:
        verbose_name_plural = "parties"
        constraints = [
            models.UniqueConstraint(fields=["thread", "end_user"], name="one_party_each")
        ]

    def __str__(self) -> str:
        return f"Party {self.pk}"

    @classmethod
    def threads_being_erased(cls) -> models.QuerySet[Any, Any]:
        """Their ids, to exclude by."""
        return cls.objects.filter(end_user__in=being_erased()).values("thread")


class Message(NamedTuple):
    """One side of a turn, as a transcript shows it."""

    id: int
    role: str
    content: str
    created_at: datetime


class Turn(models.Model):
    """What a person said, and the answer. A PAL's greeting has no `input`."""

    thread = models.ForeignKey(
        ConversationThread, models.PROTECT, related_name="turns", db_index=False
    )
    input = models.TextField()
    # JSON, unless it is text or was cut. What was cut ends in a mark.
    output = models.TextField()
    output_is_text = models.BooleanField(db_default=False)
    truncated = models.BooleanField(default=False)
    output_truncated = models.BooleanField(default=False)
    # Whatever shows a model a turn from outside its own window or transcript requires 0 here.
    withheld = models.SmallIntegerField(choices=Withheld, db_default=0, editable=False)
    # Said while its door shared the person's profile. No other turn reaches the profile.
    for_profile = models.BooleanField(db_default=False, editable=False)
    execution_id = TokenField(null=True)
    # Tells an import that it has brought this turn before: see memory.importing.staging.
    import_key = models.BigIntegerField(null=True, editable=False)
    # The ids of its two messages, if an earlier release gave them out.
    input_id = models.BigIntegerField(null=True, editable=False)
    output_id = models.BigIntegerField(null=True, editable=False)
    # When the request arrived, not when the model answered.
    created_at = models.DateTimeField()

    class Meta:
        indexes = [
            models.Index(fields=["thread", "created_at", "id"], name="turns_in_order"),
            models.Index(
                fields=["thread", "id"],
                condition=models.Q(for_profile=True),
                name="turns_for_profile",
            ),
        ]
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
    def output_is_json(self) -> bool:
        return not (self.output_is_text or self.output_truncated)

    @property
    def output_value(self) -> Any:
        """The validated JSON, a model's text, or the marked text that is left of cut JSON."""
        return json.loads(self.output) if self.output_is_json else self.output

    @property
    def message_ids(self) -> tuple[int, int]:
        return self.input_id or 2 * self.pk, self.output_id or 2 * self.pk + 1

    @property
    def messages(self) -> list[Message]:
        sides = zip(self.message_ids, ROLES, (self.input, self.output), strict=True)
        return [Message(pk, role, text, self.created_at) for pk, role, text in sides if text]
