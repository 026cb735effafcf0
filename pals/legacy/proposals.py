"""Whose a tag seems to be, and what becomes of each memory unless the operator says otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import models

from pals.legacy.ownership import splits
from pals.legacy.survey import ActivePals, Survey
from pals.models import MAX_PIN_CHARS, MAX_PINS, MemoryTag, Origin, Pal, TagMemory
from reliant.lib.ids import digest


class Action(models.TextChoices):
    PINNED = "pinned", "Pin it in the store"
    LEARNED = "learned", "Keep it in the store as a learned fact"
    CONTEXT = "context", "Add it to the PAL's context, for every participant"
    SKIP = "skip", "Skip it"


@dataclass(frozen=True)
class ProposedMemory:
    row: TagMemory
    # The participant who said it, if they were named.
    speaker: str
    # None where the operator must decide.
    default: Action | None
    # Why it has no default, or is skipped.
    note: str = ""
    # It is in the store or the PAL's context already, or was until someone removed it there.
    migrated: bool = False
    # Its only obstacle is a limit on pins.
    overflows: bool = False

    @property
    def memory_id(self) -> str:
        return self.row.public_id

    @property
    def text(self) -> str:
        return self.row.text

    @property
    def said_at(self) -> datetime:
        return self.row.said_at

    @property
    def kind(self) -> str:
        return "retired" if self.row.retired_at else self.row.origin

    @property
    def needs_decision(self) -> bool:
        return self.default is None


@dataclass(frozen=True)
class Proposal:
    tag: MemoryTag
    pal: Pal | None
    participant: str
    # Whether the tag is shown to be this participant's alone.
    is_theirs: bool
    memories: Sequence[ProposedMemory]
    # Changes when the tag's memories or owner do. Plans have none.
    version: str = ""


def state_of(memory: TagMemory) -> str:
    """Changes with whatever a decision about the memory rests on."""
    return digest(f"{memory.public_id} {memory.retired_at is None} {memory.text}")[:8]


def suggest(survey: Survey, pals: ActivePals) -> tuple[str, Pal | None]:
    """The likely participant and PAL, from the tag's name and from who has used it."""
    named = {who: pals[end] for end, who in splits(survey.tag.name).items() if end in pals}
    candidates = {survey.owner} if survey.owner else survey.people or set(named)
    participant = candidates.pop() if len(candidates) == 1 else ""
    return participant, named.get(participant) or only_pal(survey, pals)


def only_pal(survey: Survey, pals: ActivePals, participant: str = "") -> Pal | None:
    """The one PAL that the tag, or this participant in it, has been used with."""
    used = survey.pals_of.get(participant) or survey.copied_to_pals
    return pals.by_row_id.get(min(used)) if len(used) == 1 else None


def propose(survey: Survey, participant: str, pal: Pal | None, pins: Sequence[str]) -> Proposal:
    """`pins` are the fingerprints of those that the store already has."""
    is_theirs = bool(participant) and survey.owner == participant
    places = [(who, pal.pk) for who in (participant, "")] if pal else []
    room, pinned = MAX_PINS - len(pins), set(pins)
    proposed = []
    for memory in survey.memories.values():
        default: Action | None = None
        note, overflows = "", False
        if migrated := any(survey.is_copied(memory, place) for place in places):
            default, note = Action.SKIP, "Already migrated."
        elif memory.retired_at:
            default, note = Action.SKIP, "No longer current."
        elif not is_theirs:
            note = "The tag is somebody else's." if survey.owner else "The tag may be shared."
        elif memory.origin != Origin.ADDED:
            default = Action.LEARNED
        elif memory.fingerprint in pinned:
            default = Action.PINNED
        elif len(memory.text) > MAX_PIN_CHARS:
            note, overflows = f"Longer than a pin's {MAX_PIN_CHARS} characters.", True
        elif room <= 0:
            note, overflows = f"Past a store's {MAX_PINS} pins.", True
        else:
            default, room = Action.PINNED, room - 1
            pinned.add(memory.fingerprint)
        speaker = survey.speakers.get(memory.pk, "")
        proposed.append(ProposedMemory(memory, speaker, default, note, migrated, overflows))
    return Proposal(survey.tag, pal, participant, is_theirs, proposed)
