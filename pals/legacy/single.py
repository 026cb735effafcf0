"""Migrates one tag to one relationship."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice

from django.db.models import Case, Count, Max, Q, Sum, When

from memory import locks, stores
from memory.models import MemoryStore, MemoryTag, Origin
from pals import definitions
from pals.legacy.apply import apply_choices, lock_and_survey, migrating
from pals.legacy.choices import Choice
from pals.legacy.proposals import Action, Proposal, propose, suggest
from pals.legacy.report import Report
from pals.legacy.survey import (
    ActivePals,
    Survey,
    add_memories,
    find_stores,
    in_order,
    pinned_wordings,
    survey_tags,
)
from pals.models import Pal
from reliant.lib.ids import digest
from reliant.lib.text import storable
from reliant.projects.errors import Conflict, Invalid, NotFound
from reliant.projects.fields import MAX_IDENTIFIER_CHARS
from reliant.projects.people import ensure_and_lock_people, refuse_if_opted_out


@dataclass(frozen=True)
class Migrated:
    store: MemoryStore
    report: Report


def check_participant(participant: str) -> None:
    if not participant.strip() or len(participant) > MAX_IDENTIFIER_CHARS:
        raise Invalid("participant", f"Give 1 to {MAX_IDENTIFIER_CHARS:,} characters.")
    if storable(participant) != participant:
        raise Invalid("participant", "Must not contain NUL or a lone surrogate.")


def _proposal(survey: Survey, pal: Pal | None, participant: str) -> Proposal:
    relationship = (participant, pal.pk if pal else 0)
    pins = pinned_wordings(find_stores(survey.tag.project_id, {relationship}))
    return propose(survey, participant, pal, pins[relationship])


def _version(tag: MemoryTag) -> str:
    """Adding or correcting a memory makes a new row, so no text needs reading."""
    state = tag.facts.aggregate(
        Count("pk"), Max("pk"), current=Sum("pk", filter=Q(retired_at=None))
    )
    return digest(f"{tag.owner_id} {state}")


def _put_undecided_first(survey: Survey, pal: Pal | None, participant: str, most: int) -> None:
    """Replace a survey's memories by those most likely to need a decision, while there are any."""
    places = {(who, pal.pk) for who in (participant, "")} if pal else set()
    corrected = [pk for pk, copies in survey.outdated.items() if places & copies.keys()]
    done = {pk for pk, copies in survey.copies.items() if copies & places}
    current = in_order([survey.tag.pk]).filter(retired_at=None)
    # In a person's own tag, only what would become a pin can lack a default.
    wanted = current.filter(origin=Origin.ADDED) if survey.owner == participant != "" else current
    # Their own come first, and other speakers' last, so that those cannot fill the list.
    turn = Case(When(said_by=participant, then=0), When(speaker=None, then=1), default=2)
    first = wanted.order_by(turn, "said_at", "id").values_list("pk", flat=True)[: most + len(done)]
    ids = corrected + [pk for pk in first if pk not in done]
    oldest, survey.memories = survey.memories, {}
    add_memories({survey.tag.pk: survey}, current.filter(pk__in=ids[:most]))
    survey.memories = dict(islice((survey.memories | oldest).items(), most))


def propose_tag(
    tag: MemoryTag, pal: Pal | None = None, participant: str = "", *, most: int | None = None
) -> Proposal:
    """Changes nothing. A PAL or participant that is left out is suggested, if one is likely.

    With `most`, the proposal has only that many memories of a larger tag.
    """
    version = _version(tag)
    survey = survey_tags([tag], most)[tag.pk]
    likely_participant, likely_pal = suggest(survey, ActivePals(tag.project_id))
    if participant:
        check_participant(participant)
    pal, participant = pal or likely_pal, participant or likely_participant
    if most == len(survey.memories):
        _put_undecided_first(survey, pal, participant, most)
    return replace(_proposal(survey, pal, participant), version=version)


def migrate_tag(
    tag: MemoryTag,
    pal: Pal,
    participant: str,
    decisions: Mapping[str, str] | None = None,
    *,
    version: str | None = None,
    delete_tag: bool = False,
    keep_shared: bool = False,
    dry_run: bool = False,
) -> Migrated:
    """All or nothing. `decisions` are `Action`s by memory id; the others take their defaults.

    With the `version` of the proposal that the operator saw, a tag that has changed is refused.
    """
    check_participant(participant)
    with migrating(tag.project_id, dry_run=dry_run) as report:
        if definitions.find_pal(tag.project_id, pal.public_id) != pal:
            raise NotFound("PAL")
        owner = locks.same_row(tag).exclude(owner=None).values_list("owner", flat=True)
        ensure_and_lock_people(tag.project_id, [participant], list(owner))
        store, created = stores.ensure_store(pal.project_id, pal.pk, participant)
        if created:
            refuse_if_opted_out(store.end_user_id)
        report.stores_created += created
        survey = lock_and_survey(tag.project_id, [tag.pk]).get(tag.pk)
        if survey is None:
            raise NotFound("Memory tag")
        proposal = _proposal(survey, pal, participant)
        if version is not None and version != _version(survey.tag):
            raise Conflict("The tag has changed since its memories were shown. Look at it again.")
        choices = _choices(survey, proposal, decisions or {}, report)
        kept = apply_choices(
            tag.project_id,
            [(survey, choices)],
            report,
            delete_tags=delete_tag,
            keep_shared=keep_shared,
        )
        if kept and not report.problems.count:
            report.problems.add(f"The tag cannot be deleted yet: {kept[tag.pk]}.")
    return Migrated(store, report)


def _choices(
    survey: Survey, proposal: Proposal, decisions: Mapping[str, str], report: Report
) -> list[Choice]:
    for unknown in sorted(set(decisions) - {each.memory_id for each in proposal.memories}):
        report.problems.add(f"The tag has no memory {unknown!r}.")
    choices = []
    for each in proposal.memories:
        label, decision = f"Memory {each.memory_id}", decisions.get(each.memory_id) or each.default
        is_theirs = proposal.is_theirs and not proposal.is_anothers(each)
        if each.migrated and decision == Action.SKIP:
            report.already_there += 1
        elif decision is None:
            way_out = "Choose learned, which keeps it whole." if each.overflows else "Decide on it."
            report.problems.add(f"{label}: {each.note} {way_out}")
        elif decision not in Action.values:
            report.problems.add(f"{label}: Choose one of {', '.join(Action.values)}.")
        # Of what is not theirs a skip only says "not for them": it may be for someone else.
        elif decision != Action.SKIP or is_theirs or each.row.retired_at:
            participant = "" if decision == Action.CONTEXT else proposal.participant
            action = Action(decision)
            choices.append(Choice(survey, each.row, action, proposal.pal, participant, label))
    return choices


def request_change(tag_name: str, pal: Pal, participant: str) -> tuple[str, str]:
    """The body of a request to start a conversation, before and after."""
    before = {"pal_id": pal.public_id, "memory_stores": [tag_name]}
    after = {"pal_id": pal.public_id, "participant_tags": [participant]}
    return json.dumps(before), json.dumps(after)
