"""Writes staged turns to their threads, leaving out those that an import has brought before."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from time import monotonic, sleep

from memory import queries
from memory.importing.repeats import Opening, find_opening
from memory.importing.staging import StagedThread, Staging
from memory.learning import ongoing
from memory.search import prepare_turns
from reliant.lib import sql
from reliant.projects.people import ensure_people, lock_people
from schemas.models import Schema

PAGE_TURNS = 500
PAGE_PEOPLE = 500
TRANSACTION_SECONDS = 0.4
# A writer that is waiting for SQLite tries again every 100 ms, and must find it free.
PAUSE_SECONDS = 0 if sql.POSTGRESQL else 0.11

if sql.POSTGRESQL:
    _STAGED = """
    SELECT position, (turn->>0)::bigint AS import_key, turn->>1 AS input, turn->>2 AS output,
        (turn->>3)::boolean AS truncated, (turn->>4)::boolean AS output_truncated,
        (turn->>5)::timestamp AT TIME ZONE 'UTC' AS created_at
    FROM jsonb_array_elements(%(turns)s::jsonb) WITH ORDINALITY AS page (turn, position)
    """
else:
    _NAMES = "import_key input output truncated output_truncated created_at"
    _COLUMNS = (f"json_extract(value, '$[{n}]') AS {name}" for n, name in enumerate(_NAMES.split()))
    _STAGED = f"SELECT key AS position, {', '.join(_COLUMNS)} FROM json_each(%(turns)s)"

_INSERT = f"""
INSERT INTO memory_turn (thread_id, import_key, input, output, truncated, output_truncated,
    created_at, for_profile)
SELECT CAST(%(thread)s AS text), import_key, input, output, truncated, output_truncated, created_at,
    (SELECT memory_profile FROM schemas_schema WHERE id = %(schema)s)
FROM ({_STAGED}) staged WHERE true ORDER BY position
ON CONFLICT DO NOTHING RETURNING id, for_profile
"""
_THREAD_EXISTS = "SELECT 1 FROM memory_conversationthread WHERE id = %(thread)s"
_COUNT = """
UPDATE memory_conversationthread
SET turn_count = turn_count + %(added)s,
    last_active_at = CASE WHEN last_active_at < %(now)s THEN %(now)s ELSE last_active_at END
WHERE id = %(thread)s RETURNING 1
"""


@dataclass(slots=True)
class Imported:
    imported: int = 0
    # Brought by an earlier import.
    skipped: int = 0
    # Left out because their person was erased, or their thread deleted, during this one.
    dropped: int = 0
    threads: int = 0
    # Of the last thread.
    conversation_id: str | None = None


def write_at_once(staging: Staging, progress: Callable[[int], object] | None = None) -> Imported:
    """In one transaction. Calls for its people wait until it ends; on SQLite, all writers do."""
    result = Imported()
    staging.seal()
    with sql.atomic():
        for turns in chain(_people_steps(staging), _turn_steps(staging, result)):
            if progress:
                progress(turns)
    return result


def write_in_steps(staging: Staging, progress: Callable[[int], object]) -> Imported:
    """In short transactions, so that a running service never waits long for a lock.

    If this is interrupted, importing the same turns again adds the rest.
    """
    result = Imported()
    staging.seal()
    # Each locks people in order, but a transaction across both would not.
    for steps in (_people_steps(staging), _turn_steps(staging, result)):
        while _run_briefly(steps, progress):
            sleep(PAUSE_SECONDS)
    return result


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


def _people_steps(staging: Staging) -> Iterator[int]:
    """Everyone gets a row before any turn is written, so that erasing them can be noticed."""
    for identifiers in staging.new_people(PAGE_PEOPLE):
        for identifier, person in ensure_people(staging.project_id, identifiers).items():
            staging.resolve(identifier, person)
        yield 0


def _turn_steps(staging: Staging, result: Imported) -> Iterator[int]:
    """Yields how many turns it has dealt with, wherever a transaction may end."""
    schemas = Schema.objects.filter(project=staging.project_id, memory_recall=True)
    recalling = set(schemas.values_list("pk", flat=True))
    for thread in staging.threads():
        yield from _write_thread(staging, thread, result)
        if result.conversation_id and thread.schema_pk in recalling:
            prepare_turns(result.conversation_id)


def _write_thread(staging: Staging, staged: StagedThread, result: Imported) -> Iterator[int]:
    thread = result.conversation_id = queries.open_thread(
        staging.project_id, staged.schema_pk, staged.person, staged.external_id
    )
    result.threads += thread is not None
    opening = Opening()
    if thread and staged.has_undated:
        opening = find_opening(thread, staging.pages(staged, PAGE_TURNS))
    for number, page in enumerate(staging.pages(staged, PAGE_TURNS)):
        rows = (
            f"[{key},{turn.row[1:]}"
            for position, turn in enumerate(page, number * PAGE_TURNS)
            if (key := opening.key_of(turn, position)) is not None
        )
        params = {"thread": thread, "turns": f"[{','.join(rows)}]", "now": staging.started_at}
        # Opening the thread locked its person, but a later page may be in a later transaction.
        if number and not (lock_people([staged.person]) and sql.fetch(_THREAD_EXISTS, params)):
            thread = None
        if thread is None:
            result.dropped += len(page)
        else:
            stored = sql.fetch(_INSERT, {**params, "schema": staged.schema_pk})
            if added := len(stored):
                sql.fetch(_COUNT, {**params, "added": added})
            if for_profile := [turn_id for turn_id, shares in stored if shares]:
                ongoing.note_turns(thread, for_profile)
            result.imported += added
            result.skipped += len(page) - added
        yield len(page)
