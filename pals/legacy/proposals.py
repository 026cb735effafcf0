"""Whose a tag seems to be, and what becomes of each memory unless the operator says otherwise."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import models

from memory.models import MAX_PIN_CHARS, MAX_PINS, MemoryTag, Origin, TagMemory
from memory.wording import fingerprint
from pals.legacy.ownership import splits
from pals.legacy.survey import ActivePals, Relationship, Survey
from pals.models import Pal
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
    # Its speaker, or else the tag's owner, if it has either.
    person: str
    # The participants whose stores it has been copied to. "" stands for a PAL's context.
    recipients: Sequence[str]
    # None where the operator must decide.
    default: Action | None
    # Why it has no default, or is skipped.
    note: str = ""
    # It is in the store or the PAL's context already, or was until someone removed it there.
    migrated: bool = False
    # Its only obstacle is a limit on pins.
    overflows: bool = False
    # It has been corrected since it was copied to this store or this PAL's context.
    corrected: bool = False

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

    def is_anothers(self, memory: ProposedMemory) -> bool:
        """Whether someone else said it, owns its tag or, with neither known, was given it."""
        people = {memory.person} if memory.person else {*memory.recipients} - {""}
        return bool(people) and self.participant not in people

    def decide_rest(self, action: Action, seen: Collection[str]) -> dict[str, Action]:
        """One choice for all that need a decision. `seen` are the ids that the operator was shown.

        It copies what is known to be the participant's and, of the memories that are nobody's,
        those seen. The others are skipped, which leaves them in the tag for someone else.
        """

        def is_covered(memory: ProposedMemory) -> bool:
            return not self.is_anothers(memory) and bool(memory.person or memory.memory_id in seen)

        return {
            each.memory_id: action if is_covered(each) and not each.corrected else Action.SKIP
            for each in self.memories
            if each.needs_decision
        }

    def copies_by_person(self, decisions: Mapping[str, str]) -> Counter[str]:
        """Whose memories these decisions and the defaults would copy. "" stands for nobody's."""
        return Counter(
            each.person
            for each in self.memories
            if (decisions.get(each.memory_id) or each.default) not in (None, Action.SKIP)
        )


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


def propose_correction(
    survey: Survey, memory: TagMemory, place: Relationship, pins: Collection[str]
) -> tuple[Action | None, str]:
    """The default and the note for a memory whose copy in this place has an older wording."""
    participant, note = place[0], "Corrected since it was migrated."
    if not participant:
        return None, f"{note} Choose context to reword it in the PAL's context."
    if survey.person_of(memory) not in ("", participant):
        return None, f"{note} It is somebody else's."
    wordings = {memory.fingerprint, *map(fingerprint, survey.outdated[memory.pk][place])}
    if wordings.isdisjoint(pins):
        return Action.LEARNED, note
    if len(memory.text) > MAX_PIN_CHARS:
        return None, f"{note} It is now too long for its pin: learned replaces the pin."
    return Action.PINNED, note


def propose(survey: Survey, participant: str, pal: Pal | None, pins: Sequence[str]) -> Proposal:
    """`pins` are the fingerprints of those that the store already has."""
    is_theirs = bool(participant) and survey.owner == participant
    places = [(who, pal.pk) for who in (participant, "")] if pal else []
    room, pinned = MAX_PINS - len(pins), set(pins)
    proposed = []
    for memory in survey.memories.values():
        default: Action | None = None
        note, overflows = "", False
        person = survey.person_of(memory)
        outdated = [place for place in places if place in survey.outdated.get(memory.pk, ())]
        migrated = not outdated and any(survey.is_copied(memory, place) for place in places)
        if outdated:
            default, note = propose_correction(survey, memory, outdated[0], pins)
        elif migrated:
            default, note = Action.SKIP, "Already migrated."
        elif memory.retired_at:
            default, note = Action.SKIP, "No longer current."
        elif not is_theirs:
            note = "The tag is somebody else's." if survey.owner else "The tag may be shared."
        elif person != participant:
            note = "Somebody else said it."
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
        recipients = sorted({who for who, _ in survey.copies.get(memory.pk, ())})
        proposed.append(
            ProposedMemory(
                memory,
                speaker,
                person,
                recipients,
                default,
                note,
                migrated,
                overflows,
                bool(outdated),
            )
        )
    return Proposal(survey.tag, pal, participant, is_theirs, proposed)
