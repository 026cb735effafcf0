"""Applies a plan: all of it or, if a row is wrong or out of date, none."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path

from pals.migration.apply import apply_choices, lock_and_survey, lock_participants, migrating
from pals.migration.cells import still_shows, write_id
from pals.migration.copying import Choice
from pals.migration.plan import NEEDED_COLUMNS, Row, read_row
from pals.migration.proposals import Action, state_of, suggest
from pals.migration.report import Listing, MigrationRefused, Report
from pals.migration.sheet import Sheet
from pals.migration.survey import Survey, active_pals, batches
from pals.models import Pal
from reliant.lib.jsonlines import BadLine
from reliant.projects.errors import Invalid

_WRITE_AGAIN = "Write the plan again, or remove this row."


class Plan:
    """A plan's rows in a temporary file, so that they can come in any order and any number."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.problems = Listing()
        database.execute(f"CREATE TABLE rows ({', '.join(Row._fields)})")

    def load(self, path: Path) -> None:
        insert = f"INSERT INTO rows VALUES ({', '.join('?' * len(Row._fields))})"
        self._database.executemany(insert, self._read(Sheet(path, NEEDED_COLUMNS)))

    def _read(self, sheet: Sheet) -> Iterator[Row]:
        for line, cells in sheet:
            try:
                yield read_row(line, cells, unicode=sheet.is_unicode)
            except Invalid as error:
                self.problems.add(f"Line {line}: {error.message}")

    @property
    def tag_count(self) -> int:
        return int(self._database.execute("SELECT count(DISTINCT tag_id) FROM rows").fetchone()[0])

    def participants(self) -> Iterator[str]:
        named = "SELECT DISTINCT participant FROM rows WHERE participant != '' ORDER BY 1"
        return (participant for (participant,) in self._database.execute(named))

    def by_tag(self) -> Iterator[tuple[str, list[Row]]]:
        rows = map(Row._make, self._database.execute("SELECT * FROM rows ORDER BY tag_id, line"))
        return ((tag_id, list(its)) for tag_id, its in groupby(rows, lambda row: row.tag_id))


@contextmanager
def read_plan(path: Path) -> Iterator[Plan]:
    with closing(sqlite3.connect("")) as database:
        plan = Plan(database)
        try:
            plan.load(path)
        except BadLine as fault:
            plan.problems.add(str(fault))
        if plan.problems.count:
            raise MigrationRefused(plan.problems)
        yield plan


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
        # Every person before any tag, which is the order that conversations lock in.
        for participants in batches(plan.participants()):
            lock_participants(project_id, participants)
        pals = active_pals(project_id)
        for batch in batches(plan.by_tag()):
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


def _choices(
    survey: Survey, rows: list[Row], pals: Mapping[str, Pal], report: Report
) -> list[Choice]:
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
