"""Writes staged turns and facts, leaving out those that an import has brought before."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from time import monotonic, sleep

from memory import locks, past_turns, withholding
from memory.importing import marks
from memory.importing.facts import FactPage, Outcome
from memory.importing.places import Places
from memory.importing.repeats import Opening, find_opening
from memory.importing.staged import StagedBucket, StagedFact, StagedThread, StagedTurn
from memory.importing.staging import Staging
from memory.models import ThreadKind
from memory.search import prepare_facts, prepare_turns
from reliant.lib import sql
from reliant.projects.people import ensure_people, lock_to_store
from schemas.models import Schema

PAGE_TURNS = 500
PAGE_FACTS = 200
PAGE_PEOPLE = 500
TRANSACTION_SECONDS = 0.4
# A writer that is waiting for SQLite tries again every 100 ms, and must find it free.
PAUSE_SECONDS = 0 if sql.POSTGRESQL else 0.11

_THREAD_CLUES = "SELECT withheld_clues FROM memory_conversationthread WHERE id = %(thread)s"


@dataclass(slots=True)
class Imported:
    imported: int = 0
    # Brought by an earlier import.
    skipped: int = 0
    # Their person has opted out or, during this import, was erased or lost the thread.
    dropped: int = 0
    threads: int = 0
    # Of the last thread.
    conversation_id: str | None = None
    # Turns that were queued for learning.
    to_learn: int = 0
    # Pins too.
    facts: Counter[Outcome] = field(default_factory=Counter)


def write_at_once(
    staging: Staging,
    progress: Callable[[int], object] | None = None,
    places: Places | None = None,
    *,
    again: bool = False,
) -> Imported:
    """In one transaction. Calls for its people wait until it ends; on SQLite, all writers do."""
    writer = _Writer(staging, places or Places(staging.project_id), again)
    with sql.atomic():
        for done in chain(*writer.phases()):
            if progress:
                progress(done)
    return writer.result


def write_in_steps(
    staging: Staging, progress: Callable[[int], object], places: Places, *, again: bool = False
) -> Imported:
    """In short transactions, so that a running service never waits long for a lock.

    If this is interrupted, importing the same turns again adds the rest.
    """
    writer = _Writer(staging, places, again)
    # Each locks people in order, but a transaction across two would not.
    for steps in writer.phases():
        while _run_briefly(steps, progress):
            sleep(PAUSE_SECONDS)
    return writer.result


def _run_briefly(steps: Iterator[int], progress: Callable[[int], object]) -> bool:
    """Whether any steps may be left."""
    done, unfinished = 0, False
    with sql.atomic():
        deadline = monotonic() + TRANSACTION_SECONDS
        for turns in steps:
            done += turns
            if unfinished := monotonic() >= deadline:
                break
    progress(done)
    return unfinished


@dataclass
class _Writer:
    """Its steps yield how many turns or facts they dealt with, wherever a transaction may end."""

    staging: Staging
    places: Places
    # Disregards marks, and so brings back what was deleted.
    again: bool
    result: Imported = field(default_factory=Imported)

    def phases(self) -> list[Iterator[int]]:
        self.staging.seal()
        return [self._people_steps(), self._turn_steps(), self._fact_steps()]

    def _marked(self, person: int, keys: set[int]) -> set[int]:
        return set() if self.again else marks.known(person, keys)

    def _people_steps(self) -> Iterator[int]:
        """Everyone gets a row before any turn is written, so that erasing them can be noticed."""
        for identifiers in self.staging.new_people(PAGE_PEOPLE):
            for identifier, person in ensure_people(self.staging.project_id, identifiers).items():
                self.staging.resolve(identifier, person)
            yield 0

    def _turn_steps(self) -> Iterator[int]:
        schemas = Schema.objects.filter(project=self.staging.project_id, memory_recall=True)
        recalling = {(ThreadKind.EXECUTE, pk) for pk in schemas.values_list("pk", flat=True)}
        recalling.add((ThreadKind.CHAT, 0))
        for staged in self.staging.threads():
            yield from self._write_thread(staged)
            if self.result.conversation_id and staged.name[1:3] in recalling:
                prepare_turns(self.result.conversation_id)

    def _write_thread(self, staged: StagedThread) -> Iterator[int]:
        result, opening, opened = self.result, Opening(), False
        thread = result.conversation_id = None
        for number, whole in enumerate(self.staging.pages(staged, PAGE_TURNS)):
            # For each page, since a later one may be in a later transaction.
            present, page = lock_to_store(staged.person), whole
            if staged.marked:
                known = self._marked(staged.person, {turn.key for turn in whole})
                page = [turn for turn in whole if turn.key not in known]
                result.skipped += len(whole) - len(page)
            # Only for a turn that is new: a thread that was deleted does not come back empty.
            if page and present and not opened:
                opened = True
                thread = result.conversation_id = self.places.open_thread(staged)
                result.threads += thread is not None
                if thread and staged.has_undated:
                    opening = find_opening(thread, self.staging.pages(staged, PAGE_TURNS))
            if (
                page
                and present
                and thread
                and (row := sql.fetch(_THREAD_CLUES, {"thread": thread}))
            ):
                self._write_turns(thread, page, opening, number * PAGE_TURNS, clues=row[0][0])
                if staged.marked:
                    marks.add(staged.person, [turn.key for turn in page])
            else:
                result.dropped += len(page)
            yield len(whole)

    def _write_turns(
        self, thread: str, page: list[StagedTurn], opening: Opening, start: int, clues: str
    ) -> None:
        rows = (
            (key, turn.row)
            for position, turn in enumerate(page, start)
            if (key := opening.key_of(turn, position)) is not None
        )
        stored = past_turns.store(thread, rows, self.staging.started_at)
        if clues:
            withholding.check_past_turns(stored, clues)
        self.result.imported += len(stored)
        self.result.skipped += len(page) - len(stored)
        self.result.to_learn += sum(stored.values())

    def _fact_steps(self) -> Iterator[int]:
        for staged in self.staging.buckets():
            for page in self.staging.fact_pages(staged, PAGE_FACTS):
                self.result.facts.update(self._write_facts(staged, page))
                yield len(page)

    def _write_facts(self, staged: StagedBucket, page: list[StagedFact]) -> Counter[Outcome]:
        if not lock_to_store(staged.person):
            return Counter({Outcome.DROPPED: len(page)})
        keys = set[int]().union(*(fact.marks for fact in page))
        if (marked := self._marked(staged.person, keys)) == keys:
            return Counter({Outcome.KNOWN: len(page)})
        if (bucket := self.places.open_bucket(staged)) is None:
            return Counter({Outcome.DROPPED: len(page)})
        writer = FactPage(bucket, staged.person, self.places)
        with locks.changing(bucket):
            outcomes = writer.write(page, marked)
        marks.add(staged.person, keys - writer.left_out)
        prepare_facts(bucket)
        return outcomes
