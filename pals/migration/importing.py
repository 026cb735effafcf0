"""Brings tags and their memories in from JSON Lines: the whole file, or none of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any, BinaryIO

from django.db.models import Q
from django.utils import timezone
from rest_framework import serializers

from pals import locks, ownership, tags
from pals.facts import MAX_FACT_CHARS
from pals.migration.apply import migrating
from pals.migration.survey import batches
from pals.models import Origin, TagMemory
from pals.models.buckets import new_memory_id
from pals.wording import fingerprint
from reliant.lib import jsonlines
from reliant.projects import fields
from reliant.projects.errors import Invalid
from reliant.projects.people import ensure_person

ORIGINS = [Origin.LEARNED.value, Origin.ADDED.value]


class _Memory(serializers.Serializer[Any]):
    memory = fields.Text(max_length=MAX_FACT_CHARS)
    memory_id = fields.OwnId(required=False)
    created_at = fields.AnyJSON(required=False)
    origin = serializers.ChoiceField(ORIGINS, required=False)
    end_user_id = fields.Identifier(required=False)


class _Tag(serializers.Serializer[Any]):
    tag = fields.Identifier()


@dataclass(frozen=True)
class _Entry:
    line: int
    tag: str
    # None for a tag with no memories.
    memory: dict[str, Any] | None


@dataclass
class Imported:
    tags: int = 0
    memories: int = 0
    already_there: int = 0


def _given(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _date(value: Any) -> datetime:
    try:
        moment = jsonlines.parse_time(value)
    except ValueError as error:
        raise Invalid("created_at", str(error)) from None
    # It would outrank whatever is said until then.
    if moment > timezone.now() + timedelta(days=1):
        raise Invalid("created_at", f"{value!r} is in the future.")
    return moment


def _memories(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if ("memory" in record) == ("memories" in record):
        raise Invalid("memory", 'Give either "memory", or a list as "memories".')
    listed = record.get("memories", [record])
    if not isinstance(listed, list):
        raise Invalid("memories", "Must be a list.")
    common = {key: record[key] for key in ("origin", "end_user_id") if key in record}
    for item in listed:
        given = _given(item) if isinstance(item, dict) else {"memory": item}
        memory = fields.validated(_Memory, common | given)
        if "created_at" in memory:
            memory["created_at"] = _date(memory["created_at"])
        yield memory


def _entries(file: BinaryIO) -> Iterator[_Entry]:
    for line, record in jsonlines.records(file):
        try:
            record = _given(record)
            name = fields.validated(_Tag, record)["tag"]
            memories = list(_memories(record))
        except Invalid as error:
            raise jsonlines.BadLine(line, error.message) from None
        yield from [_Entry(line, name, memory) for memory in memories] or [_Entry(line, name, None)]


def import_tags(
    project_id: int,
    file: BinaryIO,
    *,
    origin: str = Origin.LEARNED,
    dry_run: bool = False,
    on_progress: Callable[[int], object] = lambda memories: None,
) -> Imported:
    """`origin` is for memories that state none. Raises `BadLine`."""
    imported = Imported()
    with migrating(project_id, dry_run=dry_run):
        before = tags.visible_tags().filter(project_id=project_id).count()
        for batch in batches(_entries(file)):
            batch.sort(key=lambda entry: entry.tag)
            for name, entries in groupby(batch, lambda entry: entry.tag):
                _add(project_id, name, entries, origin, imported)
            on_progress(len(batch))
        imported.tags = tags.visible_tags().filter(project_id=project_id).count() - before
    return imported


def _add(
    project_id: int, name: str, entries: Iterable[_Entry], origin: str, imported: Imported
) -> None:
    memories = [(entry.line, entry.memory) for entry in entries if entry.memory]
    named = sorted({memory["end_user_id"] for _, memory in memories if "end_user_id" in memory})
    speakers = {who: ensure_person(project_id, who) for who in named}
    ownership.lock_likely_owners(project_id, [name])
    [tag] = tags.lock_tags(project_id, [name])

    rows = [(line, _row(tag.pk, memory, origin, speakers)) for line, memory in memories]
    alike = Q(bucket=tag, fingerprint__in=[row.fingerprint for _, row in rows])
    alike |= Q(bucket=tag, public_id__in=[row.public_id for _, row in rows])
    there = list(TagMemory.objects.filter(alike).values_list("public_id", "text", "speaker_id"))
    ids = {each[0] for each in there}
    said: set[tuple[str, int | None]] = {each[1:] for each in there}
    new = []
    for line, row in rows:
        if (row.text, row.speaker_id) in said:
            imported.already_there += 1
        elif row.public_id in ids:
            problem = f"memory_id: Another memory of this tag has the id {row.public_id}."
            raise jsonlines.BadLine(line, problem)
        else:
            ids.add(row.public_id)
            said.add((row.text, row.speaker_id))
            new.append(row)
    if new:
        TagMemory.objects.bulk_create(new)
        locks.note_change(tag)
        imported.memories += len(new)
    for speaker in {row.speaker_id for row in new} or {None}:
        ownership.settle_owner(tag, used_by=speaker)


def _row(tag_id: str, memory: dict[str, Any], origin: str, speakers: dict[str, int]) -> TagMemory:
    date = memory.get("created_at") or timezone.now()
    return TagMemory(
        bucket_id=tag_id,
        public_id=memory.get("memory_id") or new_memory_id(),
        text=memory["memory"],
        fingerprint=fingerprint(memory["memory"]),
        origin=memory.get("origin", origin),
        speaker_id=speakers.get(memory.get("end_user_id", "")),
        said_at=date,
        created_at=date,
    )
