"""The plan: a CSV file with a row per memory, which the operator edits."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TextIO

from django.db.models import QuerySet

from memory.models import MemoryTag
from pals.legacy.cells import read_id, shown, write_id
from pals.legacy.proposals import (
    Action,
    Proposal,
    ProposedMemory,
    only_pal,
    propose,
    propose_correction,
    state_of,
    suggest,
)
from pals.legacy.single import check_participant
from pals.legacy.survey import (
    ActivePals,
    Relationship,
    Survey,
    find_stores,
    pinned_wordings,
    survey_tags,
)
from pals.legacy.table_statistics import with_fresh_statistics
from pals.models import Pal
from reliant.lib.rows import SortedRows, batches
from reliant.projects.errors import Invalid

COLUMNS = (
    *("tag", "memory", "kind", "date"),
    *("action", "pal", "participant", "reassign"),
    *("note", "ref"),
)
NEEDED_COLUMNS = ("action", "pal", "participant", "ref")

# The tag, the memory, the memory's state, and whether the tag was owned or shared.
_REF = re.compile(r"(t[0-9a-f]+)_(\d{1,18})_([0-9a-f]{8})([os])")
_ACTIONS = {**{each.value: each for each in Action}, "pin": Action.PINNED, "learn": Action.LEARNED}
_YES, _NO = ("yes", "y", "x", "true", "1"), ("", "no", "n", "false", "0")


class Row(NamedTuple):
    # The first two are the order in which rows are applied.
    tag_id: str
    line: int
    memory_pk: int
    state: str
    was_owned: bool
    # Empty where the operator has not decided.
    action: str
    pal: str
    participant: str
    reassign: bool
    # The cell that showed the memory, if that column is still there.
    shown: str


@dataclass
class Written:
    tags: int = 0
    rows: int = 0
    undecided: int = 0


def write_plan(
    project_id: int,
    tags: QuerySet[MemoryTag],
    file: TextIO,
    separator: str = ",",
    on_progress: Callable[[int], object] = lambda tags: None,
) -> Written:
    writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    pals, written = ActivePals(project_id), Written()
    for batch in _in_batches(tags.filter(project_id=project_id)):
        surveys = [(each, *suggest(each, pals)) for each in survey_tags(batch).values()]
        wanted = {(who, pal.pk) for _, who, pal in surveys if pal}
        for survey, _, _ in surveys:
            wanted.update(*survey.outdated.values())
        pins = pinned_wordings(find_stores(project_id, wanted))
        for survey, who, pal in surveys:
            proposal = propose(survey, who, pal, pins[who, pal.pk if pal else 0])
            for cells in _rows(survey, proposal, pals, pins):
                writer.writerow([cells[column] for column in COLUMNS])
                written.rows += 1
                written.undecided += not cells["action"]
        written.tags += len(batch)
        on_progress(len(batch))
    return written


def _in_batches(tags: QuerySet[MemoryTag]) -> Iterator[list[MemoryTag]]:
    """Oldest first."""
    with SortedRows(1) as ids:
        ids.add(tags.values_list("pk").iterator())
        for batch in with_fresh_statistics(batches(ids)):
            yield list(MemoryTag.objects.filter(pk__in=[pk for (pk,) in batch]).order_by("pk"))


def _rows(
    survey: Survey, proposal: Proposal, pals: ActivePals, pins: Mapping[Relationship, list[str]]
) -> Iterator[dict[str, str]]:
    """One for each memory or, if it was corrected after being migrated, for each older copy."""
    pal_of = {who: only_pal(survey, pals, who) for who in set(survey.speakers.values())}
    for memory in proposal.memories:
        if outdated := survey.outdated.get(memory.row.pk):
            for place in sorted(outdated):
                action, note = propose_correction(survey, memory.row, place, pins[place])
                yield _cells(survey, memory, action, pals.by_row_id.get(place[1]), place[0], note)
            continue
        participant = memory.person or proposal.participant
        pal = proposal.pal or pal_of.get(participant)
        action, note = memory.default, memory.note
        if memory.recipients:
            action, note = Action.SKIP, "Already migrated."
        elif pal is None and action in (Action.PINNED, Action.LEARNED):
            action, note = None, "The tag shows no PAL that is still in use."
        yield _cells(survey, memory, action, pal, participant, note)


def _cells(
    survey: Survey,
    memory: ProposedMemory,
    action: Action | None,
    pal: Pal | None,
    participant: str,
    note: str,
) -> dict[str, str]:
    sharing = "o" if survey.owner else "s"
    return {
        "tag": shown(survey.tag.name),
        "memory": shown(memory.text),
        "kind": memory.kind,
        "date": memory.said_at.date().isoformat(),
        "action": action or "",
        "pal": write_id(pal.public_id) if pal else "",
        "participant": write_id(participant),
        "reassign": "",
        "note": note,
        "ref": f"{survey.tag.pk}_{memory.row.pk}_{state_of(memory.row)}{sharing}",
    }


def read_row(line: int, cells: Mapping[str, str], *, unicode: bool) -> Row:
    """Checks what needs no database. `Invalid` names the column."""
    ref = _REF.fullmatch(cells["ref"].lower())
    if ref is None:
        raise Invalid("ref", "Missing or changed. To add a row, copy a whole row of the plan.")
    action = cells["action"].lower()
    if action and action not in _ACTIONS:
        raise Invalid("action", f"{cells['action']!r} is none of {', '.join(Action.values)}.")
    action = _ACTIONS.get(action, "")
    reassign = cells.get("reassign", "").lower()
    if reassign not in _YES + _NO:
        raise Invalid("reassign", "Write yes, or leave it empty.")

    ids = {"pal": "", "participant": ""}
    needs = {"pinned": [*ids], "learned": [*ids], "context": ["pal"]}
    for column in needs.get(action, ()):
        try:
            ids[column] = read_id(cells[column], unicode=unicode)
        except ValueError as error:
            raise Invalid(column, str(error)) from None
        if not ids[column]:
            raise Invalid(column, f"Needed where the action is {action}.")
    if ids["participant"]:
        check_participant(ids["participant"])
    return Row(
        line=line,
        tag_id=ref[1],
        memory_pk=int(ref[2]),
        state=ref[3],
        was_owned=ref[4] == "o",
        action=str(action),
        pal=ids["pal"],
        participant=ids["participant"],
        reassign=reassign in _YES,
        shown=cells.get("memory", ""),
    )
