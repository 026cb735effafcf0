"""Applies a plan: all of it or, if a row is wrong or out of date, none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from memory import locks
from memory.models import MemoryTag
from pals.legacy.apply import apply_choices, lock_and_survey, migrating
from pals.legacy.cells import still_shows, write_id
from pals.legacy.choices import Choice
from pals.legacy.people import People, lock_everyone
from pals.legacy.plan import NEEDED_COLUMNS, Row, read_row
from pals.legacy.proposals import Action, state_of, suggest
from pals.legacy.report import MigrationRefused, Remarks, Report
from pals.legacy.sheet import Sheet
from pals.legacy.survey import ActivePals, Survey
from pals.legacy.table_statistics import with_fresh_statistics
from reliant.lib.jsonlines import BadLine
from reliant.lib.rows import SortedRows, batches
from reliant.projects.errors import Invalid

_WRITE_AGAIN = "Write the plan again, or remove this row."


class Plan:
    """A plan's rows by tag, however many there are and in whatever order they came."""

    def __init__(self, rows: SortedRows) -> None:
        self._rows = rows
        self.tag_count = sum(1 for _ in groupby(rows, itemgetter(0)))

    def by_tag(self) -> Iterator[tuple[str, list[Row]]]:
        rows = map(Row._make, self._rows)
        return ((tag_id, list(its)) for tag_id, its in groupby(rows, itemgetter(0)))


def _read_rows(path: Path, problems: Remarks) -> Iterator[Row]:
    try:
        sheet = Sheet(path, NEEDED_COLUMNS)
        for line, cells in sheet:
            try:
                yield read_row(line, cells, unicode=sheet.is_unicode)
            except Invalid as error:
                problems.add(f"Line {line}: {error.message}")
    except BadLine as fault:
        problems.add(str(fault))


@contextmanager
def read_plan(path: Path) -> Iterator[Plan]:
    with SortedRows(len(Row._fields)) as rows:
        rows.add(_read_rows(path, problems := Remarks()))
        if problems.count:
            raise MigrationRefused(problems)
        yield Plan(rows)


def _lock_all(project_id: int, plan: Plan) -> None:
    """Before the first batch, since the batches are not in the order that locks are taken in."""

    def concerned(digests: SortedRows) -> Iterator[People]:
        for batch in batches(plan.by_tag()):
            found = MemoryTag.objects.filter(pk__in=[tag_id for tag_id, _ in batch])
            ours = [tag for tag in found if tag.project_id == project_id]
            digests.add((tag.digest,) for tag in ours)
            yield People(ids=[tag.owner_id for tag in ours if tag.owner_id])
            participants = {row.participant for _, rows in batch for row in rows} - {""}
            yield from map(People, batches(participants))

    with SortedRows(1) as digests:
        lock_everyone(project_id, concerned(digests))
        for batch in batches(key for (key,) in digests):
            locks.lock_buckets(MemoryTag.objects.filter(project_id=project_id, digest__in=batch))


def apply_plan(
    project_id: int,
    plan: Plan,
    *,
    delete_tags: bool = False,
    keep_shared: bool = False,
    dry_run: bool = False,
    on_progress: Callable[[int], object] = lambda tags: None,
) -> Report:
    with migrating(project_id, dry_run=dry_run) as report:
        _lock_all(project_id, plan)
        pals = ActivePals(project_id)
        for batch in with_fresh_statistics(batches(plan.by_tag())):
            surveys = lock_and_survey(project_id, [tag_id for tag_id, _ in batch])
            decided = []
            for tag_id, rows in batch:
                if survey := surveys.get(tag_id):
                    decided.append((survey, _choices(survey, rows, pals, report)))
                elif delete_tags or all(row.action in ("", Action.SKIP) for row in rows):
                    report.notes.add(f"Line {rows[0].line}: Left out, as its tag is gone.")
                else:
                    report.problems.add(
                        f"Line {rows[0].line}: This project has no such tag, or no longer. "
                        + _WRITE_AGAIN
                    )
            apply_choices(
                project_id, decided, report, delete_tags=delete_tags, keep_shared=keep_shared
            )
            on_progress(len(batch))
    return report


def _choices(survey: Survey, rows: list[Row], pals: ActivePals, report: Report) -> list[Choice]:
    choices = []
    suggested = "" if survey.owner else suggest(survey, pals)[0]
    is_under_way = any(row.action not in ("", Action.SKIP) for row in rows)
    for row in rows:
        label, memory = f"Line {row.line}", survey.memories.get(row.memory_pk)
        problem = ""
        if not row.action:
            if memory and row.was_owned and is_under_way and memory.pk not in survey.copies:
                problem = (
                    "action: Empty, though the rest of this person's tag is being migrated. "
                    "Choose learned, which has no limit on pins to meet, or skip."
                )
        elif memory is None:
            if row.action != Action.SKIP:
                problem = f"This memory was deleted after the plan was written. {_WRITE_AGAIN}"
        elif row.pal and row.pal not in pals:
            problem = f"pal: This project has no PAL {row.pal!r}."
        else:
            choice = Choice(
                survey, memory, Action(row.action), pals.get(row.pal), row.participant, label
            )
            problem = "" if choice.is_done else _fault(row, choice, suggested)
            if not problem:
                choices.append(choice)
        if problem:
            report.problems.add(f"{label}: {problem}")
    return choices


def _fault(row: Row, choice: Choice, suggested: str) -> str:
    survey, memory = choice.survey, choice.memory
    if row.state != state_of(memory):
        return f"This memory was changed or retired after the plan was written. {_WRITE_AGAIN}"
    if row.shown and not still_shows(row.shown, memory.text):
        return (
            "memory: Not the text that this row's ref stands for. Sort whole rows only, "
            "and reword a memory after migrating it."
        )
    if choice.action == Action.SKIP:
        return ""
    if row.was_owned and not survey.owner:
        return f"The tag has become shared since the plan was written. {_WRITE_AGAIN}"
    person = survey.person_of(memory)
    if not person and suggested.casefold() == row.participant.casefold():
        person = suggested
    if person and row.participant not in ("", person) and not row.reassign:
        return (
            f"participant: This memory is {write_id(person)}'s, not {write_id(row.participant)}'s. "
            "If it should go there all the same, write yes under reassign."
        )
    return ""
