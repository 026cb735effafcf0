from django.db import models

from memory.models.threads import ConversationThread, Turn
from reliant.lib.columns import DeletedWith, JSONTextField, TokenField


class RecentTurn(models.Model):
    """A chat's turn that its client may send again, or go on with: see `memory.recent_turns`."""

    thread = models.ForeignKey(
        ConversationThread, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    # A keyed digest of the conversation up to the person's message.
    key = TokenField()
    # None until it has a final reply. No cascade, which an erasure would run for every turn.
    turn = models.ForeignKey(
        Turn, models.DO_NOTHING, null=True, db_constraint=False, related_name="+"
    )
    # The memory that the model was shown, if its reply called tools.
    block = JSONTextField(null=True)
    saved_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["thread", "key"], name="one_recent_turn_per_key"),
            DeletedWith(field="thread", name="recent_turn_goes_with_its_thread"),
        ]

    def __str__(self) -> str:
        return f"Recent turn {self.pk}"

    @classmethod
    def drop_blocks(cls, *people: int | None) -> None:
        """Call with the people locked, when any of their memory goes: a block may quote it."""
        cls.objects.filter(thread__end_user__in=people, block__isnull=False).update(block=None)
