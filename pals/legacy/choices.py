"""What an operator has decided for one memory."""

from dataclasses import dataclass

from memory.models import (
    TagMemory,
)
from pals.legacy.proposals import Action
from pals.legacy.survey import Relationship, Survey
from pals.models import Pal


@dataclass(frozen=True)
class Choice:
    survey: Survey
    memory: TagMemory
    action: Action
    # Only a skip may lack a PAL. A PAL's context has no participant.
    pal: Pal | None
    participant: str
    # Names it in a refusal: a plan's line, or a memory's id.
    label: str

    @property
    def relationship(self) -> Relationship:
        return self.participant, self.pal.pk if self.pal else 0

    @property
    def is_done(self) -> bool:
        return self.survey.is_copied(self.memory, self.relationship)

    @property
    def earlier(self) -> list[str] | None:
        """If it brings a correction to a copy made before, the wordings that the copy may have."""
        return self.survey.outdated.get(self.memory.pk, {}).get(self.relationship)
