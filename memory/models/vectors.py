"""What an embedding model made of a turn or a fact. The database deletes it with its text."""

from django.db import models

from memory.models.stores import StoreFact
from memory.models.tags import TagMemory
from memory.models.threads import Turn
from reliant.lib.columns import DeletedWith


class Vector(models.Model):
    # An `Embedder.name`. A row of another model counts as none, and is replaced.
    model = models.TextField()
    # As `memory.ranking.vectors_of` gives it. Empty if the model could read none of the text.
    packed = models.BinaryField()

    class Meta:
        abstract = True
        constraints = [DeletedWith(field="of", name="%(class)s_goes_with_its_text")]

    def __str__(self) -> str:
        return f"Vector {self.pk}"


class TurnVector(Vector):
    of = models.OneToOneField(
        Turn, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="vector"
    )


class StoreVector(Vector):
    of = models.OneToOneField(
        StoreFact, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="vector"
    )


class TagVector(Vector):
    of = models.OneToOneField(
        TagMemory, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="vector"
    )


VECTORS: dict[type[models.Model], type[TurnVector | StoreVector | TagVector]] = {
    Turn: TurnVector,
    StoreFact: StoreVector,
    TagMemory: TagVector,
}
